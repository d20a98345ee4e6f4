package main

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kadm"
)

func franzAdminMethods() map[string]method {
	with := func(call func(context.Context, request, *kadm.Client) (reply, error)) method {
		return func(ctx context.Context, r request) (reply, error) {
			admin, err := kadm.NewOptClient(franzOptions(r)...)
			if err != nil {
				return nil, err
			}
			defer admin.Close()
			return call(ctx, r, admin)
		}
	}
	return map[string]method{
		"create_topic": with(func(ctx context.Context, r request, admin *kadm.Client) (reply, error) {
			_, err := admin.CreateTopic(ctx, r.Count, 3, pointersTo(r.Config), r.Topic)
			return reply{}, err
		}),
		"describe_topic": with(func(ctx context.Context, r request, admin *kadm.Client) (reply, error) {
			topics, err := admin.ListTopics(ctx)
			replicas := [][]int32{}
			for _, partition := range topics[r.Topic].Partitions.Sorted() {
				replicas = append(replicas, partition.Replicas)
			}
			return reply{"replicas": replicas}, err
		}),
		"add_partitions": with(func(ctx context.Context, r request, admin *kadm.Client) (reply, error) {
			results, err := admin.UpdatePartitions(ctx, int(r.Count), r.Topic)
			return reply{}, errors.Join(err, results.Error())
		}),
		"alter_config": with(func(ctx context.Context, r request, admin *kadm.Client) (reply, error) {
			var changes []kadm.AlterConfig
			for name, value := range pointersTo(r.Config) {
				changes = append(changes, kadm.AlterConfig{Name: name, Value: value})
			}
			results, err := admin.AlterTopicConfigs(ctx, changes, r.Topic)
			if err != nil {
				return nil, err
			}
			return reply{}, results[0].Err
		}),
		"describe_config": with(func(ctx context.Context, r request, admin *kadm.Client) (reply, error) {
			results, err := admin.DescribeTopicConfigs(ctx, r.Topic)
			if err != nil {
				return nil, err
			}
			config := map[string]string{}
			for _, each := range results[0].Configs {
				config[each.Key] = each.MaybeValue()
			}
			return reply{"config": config}, results[0].Err
		}),
		"delete_records": with(func(ctx context.Context, r request, admin *kadm.Client) (reply, error) {
			var before kadm.Offsets
			before.AddOffset(r.Topic, 0, r.Offset, -1)
			results, err := admin.DeleteRecords(ctx, before)
			return reply{}, errors.Join(err, results.Error())
		}),
		"list_offsets": with(func(ctx context.Context, r request, admin *kadm.Client) (reply, error) {
			starts, startErr := admin.ListStartOffsets(ctx, r.Topic)
			ends, endErr := admin.ListEndOffsets(ctx, r.Topic)
			return reply{"start": starts[r.Topic][0].Offset, "end": ends[r.Topic][0].Offset}, errors.Join(startErr, endErr)
		}),
		"delete_topic": with(func(ctx context.Context, r request, admin *kadm.Client) (reply, error) {
			_, err := admin.DeleteTopic(ctx, r.Topic)
			return reply{}, err
		}),
		"list_groups": with(func(ctx context.Context, r request, admin *kadm.Client) (reply, error) {
			groups, err := admin.ListGroups(ctx)
			return reply{"groups": append([]string{}, groups.Groups()...)}, err
		}),
		"describe_group": with(func(ctx context.Context, r request, admin *kadm.Client) (reply, error) {
			groups, err := admin.DescribeGroups(ctx, r.Topic)
			offsets, offsetsErr := admin.FetchOffsets(ctx, r.Topic)
			group := groups[r.Topic]
			described := reply{"state": group.State, "members": len(group.Members), "offset": offsets[r.Topic][0].At}
			return described, errors.Join(err, group.Err, offsetsErr)
		}),
		"delete_group": with(func(ctx context.Context, r request, admin *kadm.Client) (reply, error) {
			_, err := admin.DeleteGroup(ctx, r.Topic)
			return reply{}, err
		}),
	}
}

func pointersTo(config map[string]string) map[string]*string {
	pointers := map[string]*string{}
	for name, value := range config {
		pointers[name] = &value
	}
	return pointers
}

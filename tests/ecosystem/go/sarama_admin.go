package main

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/IBM/sarama"
)

func (s saramaClient) adminMethods() map[string]method {
	with := func(call func(request, sarama.ClusterAdmin) (reply, error)) method {
		return func(_ context.Context, r request) (reply, error) {
			admin, err := sarama.NewClusterAdmin(r.seeds(), s.config())
			if err != nil {
				return nil, err
			}
			defer admin.Close()
			return call(r, admin)
		}
	}
	return map[string]method{
		"create_topic": with(func(r request, admin sarama.ClusterAdmin) (reply, error) {
			detail := sarama.TopicDetail{NumPartitions: r.Count, ReplicationFactor: 3, ConfigEntries: pointersTo(r.Config)}
			return reply{}, admin.CreateTopic(r.Topic, &detail, false)
		}),
		"describe_topic": with(func(r request, admin sarama.ClusterAdmin) (reply, error) {
			topics, err := admin.ListTopics()
			replicas := [][]int32{}
			for index := range topics[r.Topic].NumPartitions {
				replicas = append(replicas, topics[r.Topic].ReplicaAssignment[index])
			}
			return reply{"replicas": replicas}, err
		}),
		"add_partitions": with(func(r request, admin sarama.ClusterAdmin) (reply, error) {
			return reply{}, admin.CreatePartitions(r.Topic, r.Count, nil, false)
		}),
		"alter_config": with(func(r request, admin sarama.ClusterAdmin) (reply, error) {
			changes := map[string]sarama.IncrementalAlterConfigsEntry{}
			for name, value := range pointersTo(r.Config) {
				changes[name] = sarama.IncrementalAlterConfigsEntry{Value: value}
			}
			return reply{}, admin.IncrementalAlterConfig(sarama.TopicResource, r.Topic, changes, false)
		}),
		"describe_config": with(func(r request, admin sarama.ClusterAdmin) (reply, error) {
			entries, err := admin.DescribeConfig(sarama.ConfigResource{Type: sarama.TopicResource, Name: r.Topic})
			config := map[string]string{}
			for _, each := range entries {
				config[each.Name] = each.Value
			}
			return reply{"config": config}, err
		}),
		"delete_records": with(func(r request, admin sarama.ClusterAdmin) (reply, error) {
			return reply{}, admin.DeleteRecords(r.Topic, map[int32]int64{0: r.Offset})
		}),
		"list_offsets": with(func(r request, admin sarama.ClusterAdmin) (reply, error) {
			offsets := reply{}
			for name, position := range map[string]int64{"start": sarama.OffsetOldest, "end": sarama.OffsetNewest} {
				results, err := admin.ListOffsets(map[string]map[int32]int64{r.Topic: {0: position}}, nil)
				if err != nil {
					return nil, err
				}
				offsets[name] = results[r.Topic][0].Offset
			}
			return offsets, nil
		}),
		"delete_topic": with(func(r request, admin sarama.ClusterAdmin) (reply, error) {
			return reply{}, admin.DeleteTopic(r.Topic)
		}),
		"list_groups": with(func(r request, admin sarama.ClusterAdmin) (reply, error) {
			groups, err := admin.ListConsumerGroups()
			return reply{"groups": slices.AppendSeq([]string{}, maps.Keys(groups))}, err
		}),
		"describe_group": with(func(r request, admin sarama.ClusterAdmin) (reply, error) {
			groups, err := admin.DescribeConsumerGroups([]string{r.Topic})
			offsets, offsetsErr := admin.ListConsumerGroupOffsets(r.Topic, nil)
			if err = errors.Join(err, offsetsErr); err != nil {
				return nil, err
			}
			offset := offsets.GetBlock(r.Topic, 0).Offset
			return reply{"state": groups[0].State, "members": len(groups[0].Members), "offset": offset}, nil
		}),
		"delete_group": with(func(r request, admin sarama.ClusterAdmin) (reply, error) {
			return reply{}, admin.DeleteConsumerGroup(r.Topic)
		}),
	}
}

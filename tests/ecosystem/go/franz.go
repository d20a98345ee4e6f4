package main

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

func franzMethods() map[string]method {
	methods := franzAdminMethods()
	methods["produce"], methods["transact"], methods["open"] = franzProduce, franzTransact, franzOpen
	methods["consume"], methods["relay"], methods["join"] = franzConsume, franzRelay, joining(franzMember)
	return methods
}

func franzOptions(r request, more ...kgo.Opt) []kgo.Opt {
	return append([]kgo.Opt{
		kgo.SeedBrokers(r.seeds()...),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.FetchMaxWait(fetchWait),
		kgo.SessionTimeout(session),
		kgo.HeartbeatInterval(heartbeat),
	}, more...)
}

func franzProduce(ctx context.Context, r request) (reply, error) {
	codecs := map[string]kgo.CompressionCodec{
		"none":   kgo.NoCompression(),
		"gzip":   kgo.GzipCompression(),
		"snappy": kgo.SnappyCompression(),
		"lz4":    kgo.Lz4Compression(),
		"zstd":   kgo.ZstdCompression(),
	}
	client, err := kgo.NewClient(franzOptions(r, kgo.ProducerBatchCompression(codecs[r.Codec]))...)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	var records []*kgo.Record
	for _, each := range r.Records {
		record := &kgo.Record{Topic: r.Topic, Partition: r.Partition, Key: each.Key, Value: each.Value}
		record.Timestamp = time.UnixMilli(each.TimestampMs)
		for _, h := range each.Headers {
			record.Headers = append(record.Headers, kgo.RecordHeader{Key: h.Name, Value: h.Value})
		}
		records = append(records, record)
	}
	return reply{}, client.ProduceSync(ctx, records...).FirstErr()
}

func franzTransact(ctx context.Context, r request) (reply, error) {
	client, err := kgo.NewClient(franzOptions(r, kgo.TransactionalID(r.Topic))...)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	for _, each := range r.Transactions {
		if err := client.BeginTransaction(); err != nil {
			return nil, err
		}
		for _, value := range each.Values {
			if err := client.ProduceSync(ctx, &kgo.Record{Topic: r.Topic, Value: value}).FirstErr(); err != nil {
				return nil, err
			}
		}
		if err := client.EndTransaction(ctx, kgo.TransactionEndTry(each.Commits)); err != nil {
			return nil, err
		}
	}
	return reply{}, nil
}

func franzRead(ctx context.Context, poll func(context.Context) kgo.Fetches, count int32) ([]*kgo.Record, error) {
	var records []*kgo.Record
	for len(records) < int(count) {
		fetches := poll(ctx)
		if err := fetches.Err(); err != nil {
			return nil, err
		}
		records = append(records, fetches.Records()...)
	}
	return records, nil
}

func franzConsume(ctx context.Context, r request) (reply, error) {
	start := map[string]map[int32]kgo.Offset{r.Topic: {r.Partition: kgo.NewOffset().AtStart()}}
	options := franzOptions(r, kgo.ConsumePartitions(start))
	if r.IsolationLevel == "read_committed" {
		options = append(options, kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	}
	client, err := kgo.NewClient(options...)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	records, err := franzRead(ctx, client.PollFetches, r.Count)
	var entries []entry
	for _, record := range records {
		headers := []header{}
		for _, h := range record.Headers {
			headers = append(headers, header{h.Key, h.Value})
		}
		entries = append(entries, entry{record.Key, record.Value, headers, record.Timestamp.UnixMilli()})
	}
	return reply{"records": entries}, err
}

func franzRelay(ctx context.Context, r request) (reply, error) {
	relay, err := kgo.NewGroupTransactSession(
		franzOptions(r, kgo.TransactionalID(r.Topic), kgo.ConsumerGroup(r.Topic), kgo.ConsumeTopics(r.Topic))...)
	if err != nil {
		return nil, err
	}
	defer relay.Close()
	records, err := franzRead(ctx, relay.PollFetches, r.Count)
	if err = errors.Join(err, relay.Begin()); err != nil {
		return nil, err
	}
	for _, each := range records {
		if err := relay.ProduceSync(ctx, &kgo.Record{Topic: r.Target, Value: each.Value}).FirstErr(); err != nil {
			return nil, err
		}
	}
	_, err = relay.End(ctx, kgo.TransactionEndTry(r.Commits))
	return reply{}, err
}

func franzMember(ctx context.Context, r request, m *member) error {
	lose := func(_ context.Context, _ *kgo.Client, lost map[string][]int32) { m.lose(lost[r.Topic]...) }
	options := franzOptions(r,
		kgo.ConsumerGroup(r.Config["group.id"]),
		kgo.ConsumeTopics(r.Topic),
		kgo.DisableAutoCommit(),
		kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, new map[string][]int32) { m.gain(new[r.Topic]...) }),
		kgo.OnPartitionsRevoked(lose),
		kgo.OnPartitionsLost(lose),
	)
	if r.Config["group.protocol"] == "consumer" {
		options = append(options, kgo.ServerSideBalancer())
	} else if r.Config["partition.assignment.strategy"] == "roundrobin" {
		options = append(options, kgo.Balancers(kgo.RoundRobinBalancer()))
	}
	client, err := kgo.NewClient(options...)
	if err != nil {
		return err
	}
	defer client.Close()
	for {
		fetches := client.PollFetches(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if err := fetches.Err(); err != nil {
			return err
		}
		fetches.EachRecord(func(record *kgo.Record) { m.read(record.Value) })
		err := client.CommitUncommittedOffsets(context.WithoutCancel(ctx))
		if err != nil && !errors.Is(err, kerr.RebalanceInProgress) {
			return err
		}
	}
}

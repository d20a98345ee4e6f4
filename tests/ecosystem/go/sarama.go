package main

import (
	"context"
	"errors"
	"log"
	"net"
	"time"

	"github.com/IBM/sarama"
)

// Sarama chooses the versions of its requests by the version of Kafka that it is told of.
type saramaClient struct{ version sarama.KafkaVersion }

func saramaMethods(version string) map[string]method {
	versions := map[string]sarama.KafkaVersion{"default": sarama.DefaultVersion, "newest": sarama.MaxVersion}
	if _, isKnown := versions[version]; !isKnown {
		log.Fatalf("%q is neither default nor newest", version)
	}
	s := saramaClient{versions[version]}
	methods := s.adminMethods()
	methods["produce"], methods["transact"], methods["open"] = s.produce, s.transact, s.open
	methods["consume"], methods["relay"], methods["join"] = s.consume, s.relay, joining(s.member)
	return methods
}

func (s saramaClient) config() *sarama.Config {
	config := sarama.NewConfig()
	config.Version = s.version
	config.Metadata.AllowAutoTopicCreation = false
	config.Net.MaxOpenRequests = 1 // Idempotence demands it.
	config.Producer.Idempotent = true
	config.Producer.RequiredAcks = sarama.WaitForAll
	config.Producer.Return.Successes = true
	config.Producer.Partitioner = sarama.NewManualPartitioner
	config.Consumer.MaxWaitTime = 5 * fetchWait
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	config.Consumer.Offsets.AutoCommit.Enable = false
	config.Consumer.Group.Session.Timeout = session
	config.Consumer.Group.Heartbeat.Interval = heartbeat
	return config
}

func encoderOf(data []byte) sarama.Encoder {
	if data == nil {
		return nil
	}
	return sarama.ByteEncoder(data)
}

func (s saramaClient) produce(_ context.Context, r request) (reply, error) {
	config := s.config()
	if err := config.Producer.Compression.UnmarshalText([]byte(r.Codec)); err != nil {
		return nil, err
	}
	producer, err := sarama.NewSyncProducer(r.seeds(), config)
	if err != nil {
		return nil, err
	}
	defer producer.Close()
	var messages []*sarama.ProducerMessage
	for _, each := range r.Records {
		message := &sarama.ProducerMessage{Topic: r.Topic, Partition: r.Partition}
		message.Key, message.Value = encoderOf(each.Key), encoderOf(each.Value)
		message.Timestamp = time.UnixMilli(each.TimestampMs)
		for _, h := range each.Headers {
			message.Headers = append(message.Headers, sarama.RecordHeader{Key: []byte(h.Name), Value: h.Value})
		}
		messages = append(messages, message)
	}
	return reply{}, producer.SendMessages(messages)
}

func (s saramaClient) transactionalProducer(r request) (sarama.SyncProducer, error) {
	config := s.config()
	config.Producer.Transaction.ID = r.Topic
	return sarama.NewSyncProducer(r.seeds(), config)
}

func beginAndSend(producer sarama.SyncProducer, topic string, values [][]byte) error {
	var messages []*sarama.ProducerMessage
	for _, value := range values {
		messages = append(messages, &sarama.ProducerMessage{Topic: topic, Value: encoderOf(value)})
	}
	return errors.Join(producer.BeginTxn(), producer.SendMessages(messages))
}

func end(producer sarama.SyncProducer, commits bool) error {
	if commits {
		return producer.CommitTxn()
	}
	return producer.AbortTxn()
}

func (s saramaClient) transact(_ context.Context, r request) (reply, error) {
	producer, err := s.transactionalProducer(r)
	if err != nil {
		return nil, err
	}
	defer producer.Close()
	for _, each := range r.Transactions {
		if err := errors.Join(beginAndSend(producer, r.Topic, each.Values), end(producer, each.Commits)); err != nil {
			return nil, err
		}
	}
	return reply{}, nil
}

func saramaRead(ctx context.Context, from <-chan *sarama.ConsumerMessage, count int32) ([]*sarama.ConsumerMessage, error) {
	var messages []*sarama.ConsumerMessage
	for len(messages) < int(count) {
		select {
		case message, isOpen := <-from:
			if !isOpen {
				return nil, errors.New("the partition's consumer has ended")
			}
			messages = append(messages, message)
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return messages, nil
}

func (s saramaClient) consume(ctx context.Context, r request) (reply, error) {
	config := s.config()
	if r.IsolationLevel == "read_committed" {
		config.Consumer.IsolationLevel = sarama.ReadCommitted
	}
	consumer, err := sarama.NewConsumer(r.seeds(), config)
	if err != nil {
		return nil, err
	}
	defer consumer.Close()
	partition, err := consumer.ConsumePartition(r.Topic, r.Partition, sarama.OffsetOldest)
	if err != nil {
		return nil, err
	}
	defer partition.Close()
	messages, err := saramaRead(ctx, partition.Messages(), r.Count)
	var entries []entry
	for _, message := range messages {
		headers := []header{}
		for _, h := range message.Headers {
			headers = append(headers, header{string(h.Key), h.Value})
		}
		entries = append(entries, entry{message.Key, message.Value, headers, message.Timestamp.UnixMilli()})
	}
	return reply{"records": entries}, err
}

// A claimHandler is all that a group's sessions need here.
type claimHandler func(sarama.ConsumerGroupSession, sarama.ConsumerGroupClaim) error

func (claimHandler) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (claimHandler) Cleanup(sarama.ConsumerGroupSession) error { return nil }
func (handle claimHandler) ConsumeClaim(s sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	return handle(s, claim)
}

func (s saramaClient) relay(ctx context.Context, r request) (reply, error) {
	producer, err := s.transactionalProducer(r)
	if err != nil {
		return nil, err
	}
	defer producer.Close()
	group, err := sarama.NewConsumerGroup(r.seeds(), r.Topic, s.config())
	if err != nil {
		return nil, err
	}
	defer group.Close()
	ctx, leave := context.WithCancel(ctx)
	defer leave()
	outcome := errors.New("no partition was assigned")
	err = group.Consume(ctx, []string{r.Topic}, claimHandler(
		func(_ sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
			defer leave()
			var messages []*sarama.ConsumerMessage
			if messages, outcome = saramaRead(ctx, claim.Messages(), r.Count); outcome != nil {
				return nil
			}
			var values [][]byte
			for _, message := range messages {
				values = append(values, message.Value)
			}
			outcome = errors.Join(
				beginAndSend(producer, r.Target, values),
				producer.AddMessageToTxn(messages[len(messages)-1], r.Topic, nil),
				end(producer, r.Commits))
			return nil
		}))
	return reply{}, errors.Join(err, outcome)
}

func (s saramaClient) member(ctx context.Context, r request, m *member) error {
	config := s.config()
	strategy := sarama.NewBalanceStrategyRoundRobin()
	if r.Config["partition.assignment.strategy"] == "cooperative-sticky" {
		strategy = sarama.NewBalanceStrategyCooperativeSticky()
	}
	config.Consumer.Group.Rebalance.GroupStrategies = []sarama.BalanceStrategy{strategy}
	group, err := sarama.NewConsumerGroup(r.seeds(), r.Config["group.id"], config)
	if err != nil {
		return err
	}
	defer group.Close()
	read := claimHandler(func(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
		m.gain(claim.Partition())
		defer m.lose(claim.Partition())
		for message := range claim.Messages() {
			m.read(message.Value)
			session.MarkMessage(message, "")
			session.Commit()
		}
		return nil
	})
	for ctx.Err() == nil {
		var lostCoordinator *net.OpError // The next call looks for another.
		err := group.Consume(ctx, []string{r.Topic}, read)
		if errors.As(err, &lostCoordinator) {
			time.Sleep(heartbeat)
		} else if err != nil && ctx.Err() == nil {
			return err
		}
	}
	return nil
}

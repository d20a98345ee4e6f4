package main

import (
	"context"
	"sync"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kgo"
)

// A lastingProducer is the Go end of `Driven`, in producers.py.
type lastingProducer struct {
	send  func(value string)
	close func(context.Context)

	lock   sync.Mutex
	errors []string
}

var producers = map[string]*lastingProducer{}

func (p *lastingProducer) note(err error) {
	p.lock.Lock()
	defer p.lock.Unlock()
	if err != nil {
		p.errors = append(p.errors, err.Error())
	}
}

func franzOpen(_ context.Context, r request) (reply, error) {
	client, err := kgo.NewClient(franzOptions(r, kgo.ProducerBatchCompression(kgo.NoCompression()))...)
	p := &lastingProducer{}
	p.send = func(value string) {
		record := &kgo.Record{Topic: r.Topic, Value: []byte(value)}
		client.Produce(context.Background(), record, func(_ *kgo.Record, err error) { p.note(err) })
	}
	p.close = func(ctx context.Context) {
		p.note(client.Flush(ctx))
		client.Close()
	}
	producers[r.Name] = p
	return reply{}, err
}

func (s saramaClient) open(_ context.Context, r request) (reply, error) {
	config := s.config()
	config.Producer.Return.Successes = false
	config.Producer.Retry.Max = 100 // By default it gives up after 300 ms.
	producer, err := sarama.NewAsyncProducer(r.seeds(), config)
	if err != nil {
		return nil, err
	}
	p, closed := &lastingProducer{}, make(chan struct{})
	go func() {
		defer close(closed)
		for failure := range producer.Errors() {
			p.note(failure)
		}
	}()
	p.send = func(value string) {
		producer.Input() <- &sarama.ProducerMessage{Topic: r.Topic, Value: sarama.StringEncoder(value)}
	}
	p.close = func(ctx context.Context) {
		producer.AsyncClose()
		select {
		case <-closed:
		case <-ctx.Done():
			p.note(ctx.Err())
		}
	}
	producers[r.Name] = p
	return reply{}, nil
}

func sendValues(_ context.Context, r request) (reply, error) {
	for _, value := range r.Values {
		producers[r.Name].send(value)
	}
	return reply{}, nil
}

func finishProducer(ctx context.Context, r request) (reply, error) {
	p := producers[r.Name]
	p.close(ctx)
	p.lock.Lock()
	defer p.lock.Unlock()
	return reply{"errors": append([]string{}, p.errors...)}, nil
}

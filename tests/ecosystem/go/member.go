package main

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
)

// A member reads a topic in a group on a goroutine of its own.
type member struct {
	cancel context.CancelFunc
	ended  chan struct{}

	lock       sync.Mutex
	partitions []int32
	values     []string
	failure    error
}

var members = map[string]*member{}

// joining makes the method `join` from a loop that runs until its context ends.
func joining(run func(context.Context, request, *member) error) method {
	return func(_ context.Context, r request) (reply, error) {
		ctx, cancel := context.WithCancel(context.Background())
		m := &member{cancel: cancel, ended: make(chan struct{})}
		members[r.Name] = m
		r.Bootstrap = r.Config["bootstrap.servers"]
		go func() {
			defer close(m.ended)
			err := run(ctx, r, m)
			m.lock.Lock()
			defer m.lock.Unlock()
			m.failure = err
		}()
		return reply{}, nil
	}
}

// Both clients tell the application that they cannot reach the coordinator, and then look for another.
func isUnreachable(err error) bool {
	var failure *net.OpError
	return errors.As(err, &failure)
}

func (m *member) gain(partitions ...int32) {
	m.lock.Lock()
	defer m.lock.Unlock()
	m.partitions = append(m.partitions, partitions...)
}

func (m *member) lose(partitions ...int32) {
	m.lock.Lock()
	defer m.lock.Unlock()
	m.partitions = slices.DeleteFunc(m.partitions, func(each int32) bool { return slices.Contains(partitions, each) })
}

func (m *member) read(value []byte) {
	m.lock.Lock()
	defer m.lock.Unlock()
	m.values = append(m.values, string(value))
}

func memberState(_ context.Context, r request) (reply, error) {
	m := members[r.Name]
	m.lock.Lock()
	defer m.lock.Unlock()
	return reply{"partitions": append([]int32{}, m.partitions...), "values": append([]string{}, m.values...)}, m.failure
}

func stopMember(ctx context.Context, r request) (reply, error) {
	members[r.Name].cancel()
	<-members[r.Name].ended
	return memberState(ctx, r)
}

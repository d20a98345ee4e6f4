// The Go end of `DrivenClient`: one JSON request a line on standard input, one reply a line on standard output.
//
// The argument is "franz-go", or "sarama" and the version of Kafka that it should assume.
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"
	"strings"
	"time"
)

// JSON carries byte slices as Base64, and keeps nil apart from empty.
type header struct {
	Name  string `json:"name"`
	Value []byte `json:"value"`
}

type entry struct {
	Key         []byte   `json:"key"`
	Value       []byte   `json:"value"`
	Headers     []header `json:"headers"`
	TimestampMs int64    `json:"timestampMs"`
}

type transaction struct {
	Values  [][]byte
	Commits bool
}

type request struct {
	Method, Bootstrap, Topic, Target, Codec, Name string
	Partition, Count                              int32
	Offset                                        int64
	Commits                                       bool
	IsolationLevel                                string `json:"isolation_level"`
	Config                                        map[string]string
	Values                                        []string
	Records                                       []entry
	Transactions                                  []transaction
}

func (r request) seeds() []string { return strings.Split(r.Bootstrap, ",") }

type reply map[string]any

type method func(context.Context, request) (reply, error)

const (
	callTimeout = 30 * time.Second
	fetchWait   = 20 * time.Millisecond
	session     = 6 * time.Second
	heartbeat   = 200 * time.Millisecond
)

func main() {
	methods := franzMethods()
	if os.Args[1] == "sarama" {
		methods = saramaMethods(os.Args[2])
	}
	methods["state"], methods["stop"] = memberState, stopMember
	methods["send"], methods["finish"] = sendValues, finishProducer
	requests, replies := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for requests.More() {
		var r request
		if err := requests.Decode(&r); err != nil {
			log.Fatal(err)
		}
		ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
		answer, err := methods[r.Method](ctx, r)
		cancel()
		if err != nil {
			answer = reply{"error": err.Error()}
		}
		if err := replies.Encode(answer); err != nil {
			log.Fatal(err)
		}
	}
}

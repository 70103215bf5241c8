package flushqueue_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/shmetrics/shmetrics/internal/base/flushqueue"
)

// One target's sender: a queue of shards and a consumer for each lane.
func Example() {
	busy := true
	send := func(flushqueue.Task[int]) (retryAfter time.Duration, err error) {
		if busy {
			busy = false
			return 20 * time.Millisecond, errors.New("429 Too Many Requests")
		}
		return 0, nil
	}

	shards := flushqueue.New[int](flushqueue.Options{Lanes: 4})
	var consumers sync.WaitGroup
	for lane := range shards.Lanes() {
		consumers.Go(func() {
			for task, ok := shards.Dequeue(lane); ok; task, ok = shards.Dequeue(lane) {
				if retryAfter, err := send(task); err != nil {
					fmt.Println(err, "- next try in", shards.Requeue(task.Key, retryAfter))
					continue
				}
				fmt.Println("sent shard", task.Key)
				shards.Clear(task.Key)
			}
		})
	}

	if err := shards.Enqueue(7, time.Now()); err != nil {
		fmt.Println(err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if err := shards.Stop(ctx); err != nil {
		fmt.Println(err)
	}
	consumers.Wait()
	// Output:
	// 429 Too Many Requests - next try in 20ms
	// sent shard 7
}

package simulation

import (
	"fmt"
	"net/http"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	relayv1 "github.com/fairway/fairway/proto/fairway/relay/v1"
	"github.com/fairway/fairway/proto/fairway/relay/v1/relayv1connect"
	"github.com/fairway/fairway/test/checker"
)

// purge drops a producer's backlog, which shares keys with the others', and may kill a replica in the middle of that.
// What hasn't reached the target when the purge is done must never arrive, and everybody else's records must.
func (w *world) purge() {
	name := fmt.Sprint("doomed-", w.report.Faults())
	w.consumers.stalled = true
	var doomed []*kgo.Record
	for range 10 {
		records := w.producers.records(name, w.anyPartition(), 30, 32)
		w.producers.append(records)
		w.producers.sendToEach()
		doomed = append(doomed, records...)
	}
	w.allowMissing(doomed, func(*kgo.Record) bool { return true })
	time.Sleep(w.upTo(3 * time.Second))
	w.consumers.stalled = false

	selector := &relayv1.Rule{Selector: &relayv1.Rule_Producer{Producer: name}}
	client := func() relayv1connect.PurgeServiceClient {
		return relayv1connect.NewPurgeServiceClient(&http.Client{Transport: w.operator, Timeout: 30 * time.Second},
			"http://"+pick(w, w.replicas...).address())
	}
	w.require("the purge is ordered", func() bool {
		_, err := client().Purge(w.ctx, &relayv1.PurgeRequest{Selector: selector, Confirmed: true})
		return err == nil
	})
	w.countFault("producer purged", name)
	if w.oneIn(2) {
		time.Sleep(w.upTo(time.Second))
		w.killReplica()
	}
	w.require("the purge is done", func() bool {
		time.Sleep(time.Second)
		resp, _ := client().GetPurge(w.ctx, &relayv1.GetPurgeRequest{Selector: selector}) // it is asked again
		return resp.GetDone()
	})

	for partition, log := range w.kafka.Partitions(w.target) {
		end := log.End()
		w.require("the consumers have what was released before", func() bool {
			cursors := w.consumers.cursors
			return partition < len(cursors) && cursors[partition].position() >= end
		})
	}
	for _, r := range doomed {
		if !w.checker.Seen(r) {
			w.checker.Sent(r, checker.Withdrawn)
		}
	}
}

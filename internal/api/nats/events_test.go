package nats

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/dispatcher/dispatcher/internal/access"
	"github.com/dispatcher/dispatcher/internal/gather"
	"github.com/dispatcher/dispatcher/storage"
)

func TestAStalledStreamKeepsNothingFromAnother(t *testing.T) {
	ctx, giveUp := context.WithTimeout(t.Context(), time.Minute)
	defer giveUp()
	flushing := func(flush func()) callerStream {
		return callerStream{queue: &gather.Queue[*publication]{Flush: func([]*publication) { flush() }, MaxSize: 1, MaxRunning: 1}}
	}
	events := Events{opened: map[string]callerStream{"stalled": flushing(func() { <-t.Context().Done() }), "sound": flushing(giveUp)}}
	events.PublishTo([]*access.Caller{{Name: "stalled", AllSenders: true}, {Name: "sound", AllSenders: true}})
	// Only the sound stream's write cancels, and the event must not count as published.
	if err := events.Publish(ctx, storage.Key{}, []*storage.Entry{{Slot: storage.Slot{State: storage.Included}}}); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
}

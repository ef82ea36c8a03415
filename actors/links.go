package actors

import (
	"context"
	"errors"
	"strings"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/storage"
)

// These effects go from one machine to another, through the router, since the two may be on different members.

// offer asks a sender to run an order of a group, or a top-up.
func (m *Member) offer(ctx context.Context, chain uint64, offer book.Offer) book.Offered {
	key, answer := storage.Key{Chain: chain, Address: offer.To}, book.Offered{Offer: offer}
	entry, _, err := m.Router().Submit(ctx, key, offer.Order, Wait{})
	if refusal, refused := errors.AsType[*book.Refusal](err); refused {
		answer.Refusal = refusal
		return answer
	}
	if err == nil && offer.CancelBy != nil && !entry.State.Final() {
		// After a failure the entry shows no cancel, so it is asked for again.
		if cancelled, err := m.Router().Act(ctx, key, Act{Cancel: entry.ID, Caller: *offer.CancelBy}, Wait{}); err == nil {
			entry = cancelled
		}
	}
	answer.Entry = entry
	answer.Fault = fault(err)
	return answer
}

// publish takes a machine's events to the event log, or to the group whose operations they are.
func (s *shardSenders) publish(ctx context.Context, key storage.Key, publish book.Publish) book.Published {
	config := s.member.config
	var err error
	if publish.Group == "" {
		err = config.Events.Publish(ctx, key, publish.Events)
	} else {
		err = s.member.reportTo(ctx, storage.GroupKey(key.Chain, publish.Group), key.Address, publish.Events)
	}
	if err != nil && !s.ownership.IsOver() {
		config.Logger.Warn("events were not stored, and will be published again", "chain", key.Chain, "sender", strings.ToLower(key.Label()), "error", err)
	}
	return book.Published{Publish: publish, Fault: fault(err)}
}

// reportTo sends the events in as many requests as NATS needs.
func (m *Member) reportTo(ctx context.Context, group storage.Key, member common.Address, events []*storage.Entry) error {
	for len(events) > 0 {
		var part []*storage.Entry
		for size := 0; len(events) > 0; events = events[1:] {
			if size += weigh(events[0]); len(part) > 0 && int64(size) > m.config.Conn.MaxPayload()/2 {
				break
			}
			event := withoutSignedBytes(events[0], nil)
			event.Intent.Data = nil // the group has it
			part = append(part, event)
		}
		if _, err := m.Router().forward(ctx, group, request{Verb: verbReport, Member: member, Events: part}, Wait{}); err != nil {
			return err
		}
	}
	return nil
}

// weigh is at least the size of an event in a report.
func weigh(event *storage.Entry) int {
	const perEntry, perPart = 2 << 10, 256
	size := perEntry + perPart*(len(event.Attempts)+len(event.Acts)+len(event.Link.After))
	if receipt := event.Receipt; receipt != nil {
		size += len(receipt.RevertData) + len(receipt.RevertReason)
		for _, log := range receipt.Logs {
			size += perPart + len(log.Data)
		}
	}
	return size
}

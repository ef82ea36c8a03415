package count

import (
	"testing"
	"time"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/sender/internal/env"
	"github.com/dispatcher/dispatcher/sender/internal/msg"
	"github.com/dispatcher/dispatcher/sender/internal/slots"
	"github.com/dispatcher/dispatcher/storage"
)

func newCounts(record storage.Sender) *Counts {
	e := env.New(msg.Config{HoldsKey: true, GapFillAfter: time.Minute})
	return New(e, slots.New(e, book.New(&e.Turn, book.Config{}, storage.Live{}), nil), record)
}

func TestOneWrongReadMovesNoNonce(t *testing.T) {
	c := newCounts(storage.Sender{})
	for i, step := range []struct{ read, next uint64 }{{5, 0}, {5, 5}, {900, 5}, {5, 5}, {0, 5}, {5, 5}, {8, 5}, {7, 7}} {
		c.Believe(msg.Account{Latest: step.read, Pending: step.read})
		if c.Next() != step.next {
			t.Fatalf("after read %d the next nonce is %d, want %d", i, c.Next(), step.next)
		}
	}
}

func TestABrokenOrderPanics(t *testing.T) {
	record := storage.Sender{NextNonce: 5, Settled: 3, Mark: 3}
	for name, breach := range map[string]func(*Counts){
		"a nonce given twice":          func(c *Counts) { c.Give(4) },
		"settled before it is marked":  func(c *Counts) { c.Settle(3) },
		"an exact count below settled": func(c *Counts) { c.SetExact(2, true) },
		"settled before it is given": func(c *Counts) {
			c.MarkUsed(7)
			c.Settle(7)
			c.Save(new(record))
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCounts(record)
			defer func() {
				if recover() == nil {
					t.Error("no panic")
				}
			}()
			breach(c)
		})
	}
}

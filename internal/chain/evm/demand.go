package evm

import (
	"context"
	"sync"
	"time"
)

// demand is how the rest of the adapter asks the head reader for a read.
type demand struct {
	wake signal

	mu sync.Mutex
	wishes
	// Until freshUntil the last head is as good as a new one.
	freshUntil time.Time
}

type wishes struct {
	// fresh, when set, is closed after the next read.
	fresh chan struct{}
	// doubted is set when a call has failed, and noticed when a subscription has announced a block.
	doubted, noticed bool
	// sentAt is when a node last took a transaction that was new to it.
	sentAt time.Time
}

func (d *demand) change(edit func()) {
	d.mu.Lock()
	edit()
	d.mu.Unlock()
	d.wake.send()
}

func (d *demand) noteDoubt()  { d.change(func() { d.doubted = true }) }
func (d *demand) noteNotice() { d.change(func() { d.noticed = true }) }
func (d *demand) noteSend()   { d.change(func() { d.sentAt = time.Now() }) }

// freshHead asks for the head and the price of gas to be current. The function that it returns waits until the observer has them.
func (d *demand) freshHead() func(context.Context) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if time.Now().Before(d.freshUntil) {
		return func(context.Context) {}
	}
	if d.fresh == nil {
		d.fresh = make(chan struct{})
		d.wake.send()
	}
	fresh := d.fresh
	return func(ctx context.Context) {
		select {
		case <-fresh:
		case <-ctx.Done():
		}
	}
}

func (d *demand) peek() wishes {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.wishes
}

// beginRead clears the wishes that a read which leaves now will meet.
func (d *demand) beginRead() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.doubted, d.noticed = false, false
}

// endRead releases those who wait, also after a failure: the observer then knows of that.
func (d *demand) endRead(freshUntil time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.freshUntil = freshUntil
	if d.fresh != nil {
		close(d.fresh)
		d.fresh = nil
	}
}

package evm

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/sender"
)

// watcher is what the loops that follow a chain share. They go by block number, since filters live on a single node.
type watcher struct {
	*Chain
	observer actors.Observer
	loops    sync.WaitGroup

	mu sync.Mutex
	// news is what the observer was last told.
	news news
	// minedAt is when it was last given receipts.
	minedAt time.Time
}

type news struct {
	head sender.Head
	// Either of these keeps blocks from becoming final.
	linkTrouble, tagTrouble string
}

// Watch implements actors.Chain.
func (c *Chain) Watch(ctx context.Context, observer actors.Observer) {
	w := &watcher{Chain: c, observer: observer}
	settler := &settler{watcher: w}
	scanner := &scanner{watcher: w, wake: newSignal()}
	subscriber := &subscriber{watcher: w, wake: newSignal()}
	heads := &headReader{watcher: w, scanner: scanner, subscriber: subscriber, cadence: cadence{blockTime: c.profile.BlockTime}}
	tips := &tipReader{watcher: w}
	for _, loop := range []func(context.Context){heads.run, scanner.run, settler.run, subscriber.run, tips.run} {
		w.loops.Go(func() { loop(ctx) })
	}
	w.loops.Wait()
	c.demand.endRead(time.Time{})
}

// report edits the news, and tells the observer if anything has changed.
func (w *watcher) report(inclusions []sender.Inclusion, edit func(*news)) {
	w.ownGas.note(inclusions)
	w.mu.Lock()
	defer w.mu.Unlock()
	before, known := w.news.head, w.blocks.extent()
	edit(&w.news)
	head := &w.news.head
	head.FinalBelow, head.Reorgs = known.finalBelow, known.reorgs
	w.traits.change(func() { head.Trouble = cmp.Or(w.news.linkTrouble, w.news.tagTrouble, w.traits.estimateTrouble) })
	if *head != before || len(inclusions) > 0 {
		w.observer.Observe(*head, inclusions)
	}
	if len(inclusions) > 0 {
		w.minedAt = time.Now()
		w.wakeSettler.send()
	}
}

func (w *watcher) sinceMined() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	return time.Since(w.minedAt)
}

func (w *watcher) head() sender.Head {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.news.head
}

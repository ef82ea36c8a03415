package actors

import (
	"context"
	"sync/atomic"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

// watcher passes what one connection sees of its chain on to the actors of that chain.
type watcher struct {
	member *Member
	id     uint64
	stop   context.CancelFunc
	// head is read by each actor before it handles a message, so quiet actors need not be told.
	head atomic.Pointer[sender.Head]
}

func newWatcher(member *Member, id uint64) *watcher {
	w := &watcher{member: member, id: id}
	w.head.Store(&sender.Head{})
	return w
}

func (w *watcher) follow(chain Chain) {
	ctx, stop := context.WithCancel(w.member.running)
	w.stop = stop
	w.member.tasks.Go(func() { chain.Follow(ctx, w) })
}

func (w *watcher) Watching() Watchlist { return w.member.view.watching(w.id) }

func (w *watcher) Open(most int) []common.Hash { return w.member.view.openHashes(w.id, most) }

func (w *watcher) Watches(hash common.Hash) bool {
	_, watched := w.member.view.holder(w.id, hash)
	return watched
}

func (w *watcher) Observe(head sender.Head, inclusions []sender.Inclusion) {
	previous := w.head.Swap(&head)
	mined := map[storage.Key][]sender.Inclusion{}
	for _, inclusion := range inclusions {
		if key, ok := w.member.view.holder(w.id, inclusion.Receipt.Hash); ok {
			mined[key] = append(mined[key], inclusion)
		}
	}
	for key, inclusions := range mined {
		if t := w.member.shardOf(key).tenure.Load(); t != nil && t.hears(w) {
			t.tell(key, sender.Mined{Inclusions: inclusions})
		}
	}
	everyone := head.Up != previous.Up || head.Fault != previous.Fault || head.Trouble != previous.Trouble
	for _, shard := range w.member.shards {
		if t := shard.tenure.Load(); t != nil {
			t.tick(func(a *senderActor) bool { return a.chain.watcher == w && (everyone || a.isBusy()) })
		}
	}
}

// hears is false for a watcher that came before or after the tenure's own, whose receipts may not fit that one's heads.
func (t *tenure) hears(w *watcher) bool {
	chain := t.setup.chains[w.id]
	return chain != nil && chain.watcher == w
}

package groups

import (
	"slices"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

// topUp is one that a needy sender has begun.
type topUp struct {
	needy  *node
	number uint64
	id     string
	// era is the one in which it was begun. budgeted is set if it ran under the funder's limit.
	era      int
	budgeted bool
	ran      *execution
}

func (n *node) topUpOf(id string) *topUp {
	if i := slices.IndexFunc(n.topUps, func(t *topUp) bool { return t.id == id }); i >= 0 {
		return n.topUps[i]
	}
	return nil
}

func (v view) noteBalanceRead(funds book.Funds) {
	v.of.reads = append(v.of.reads, funds)
	if slices.ContainsFunc(v.of.topUps, func(t *topUp) bool { return t.ran != nil && t.ran.block >= v.height && t.ran.block < v.finalBelow }) {
		v.reach("top-up", "a read lacked one that was final")
	}
}

// checkTopUpChange finds, by its amount, the newest read on which a top-up can have begun.
func (w *world) checkTopUpChange(n *node, record storage.TopUp) {
	if record.Amount == nil || record.Number == n.store.record.TopUp.Number {
		return
	}
	w.note("%s begins top-up %d of %d", n, record.Number, record.Amount)
	balance, block := highMark-record.Amount.Int64(), -1
	for _, read := range n.reads {
		if read.Coin.Int64() == balance {
			block = max(block, int(read.Block))
		}
	}
	if block < 0 || balance >= lowMark {
		w.failf("%s begins top-up %d for a balance of %d, which is not low or was never read", n, record.Number, balance)
	}
	for _, t := range n.topUps {
		if t.ran != nil && t.ran.block > block && t.number < record.Number {
			w.failf("%s begins top-up %d on its balance in block %d, which lacks top-up %d of block %d", n, record.Number, block, t.number, t.ran.block)
		}
	}
	if id := sender.TopUpID(n.key.Address, record.Number); n.topUpOf(id) == nil {
		n.topUps = append(n.topUps, &topUp{needy: n, number: record.Number, id: id, era: w.era})
	} else {
		w.reach("top-up", "a number was given again")
	}
}

func (w *world) checkTopUpRun(e *execution) {
	t := e.topUp
	if t.ran != nil {
		w.failf("top-up %d of %s was paid twice", t.number, t.needy)
	}
	// A funder that has gone back may have one again that its sender had seen end.
	if next := t.needy.store.record.TopUp; next.Number > t.number && t.era == w.era {
		w.failf("top-up %d of %s was paid after it had gone on to %d", t.number, t.needy, next.Number)
	}
	t.ran, t.budgeted = e, w.stormy && w.era == 0
	w.reach("top-up", "paid")
	var spent int64
	for _, other := range append(w.funder.executions, e) {
		if other.topUp != nil && other.topUp.budgeted {
			spent += other.intent.Value.Int64() + other.fee()
		}
	}
	if spent > w.limits.funder {
		w.failf("the funder has spent %d, and its budget is %d", spent, w.limits.funder)
	}
}

// forgetTopUps frees the numbers that both the sender and its funder have lost.
func (w *world) forgetTopUps(n *node) {
	n.topUps = slices.DeleteFunc(n.topUps, func(t *topUp) bool {
		return t.number > n.store.record.TopUp.Number && w.funder.store.find(t.id) == nil
	})
}

package sender

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// TestMain fixes the seed. Pass -rapid.seed=0 for a random one, and -rapid.checks for a longer run.
func TestMain(m *testing.M) {
	for _, setting := range [][2]string{{"rapid.seed", "1"}, {"rapid.checks", "1000"}, {"rapid.steps", "120"}} {
		if err := flag.Set(setting[0], setting[1]); err != nil {
			panic(err)
		}
	}
	m.Run()
}

// faults are the steps that the world can take whatever the kind of sender.
func (w *world) faults() map[string]func(*rapid.T) {
	pick := func(t *rapid.T, length int, then func(int)) {
		if length > 0 {
			then(rapid.IntRange(0, length-1).Draw(t, "index"))
		}
	}
	steps := map[string]func(*rapid.T){
		"commit": func(*rapid.T) { w.commit() },
		"settle": func(*rapid.T) { w.settle() },
		"perform": func(t *rapid.T) {
			pick(t, len(w.work), func(i int) { w.answers = append(w.answers, take(&w.work, i)()) })
		},
		"deliver": func(t *rapid.T) { pick(t, len(w.answers), func(i int) { w.step(take(&w.answers, i)) }) },
		"repeat":  func(t *rapid.T) { pick(t, len(w.answers), func(i int) { w.step(w.answers[i]) }) },
		"lose":    func(t *rapid.T) { pick(t, len(w.answers), func(i int) { take(&w.answers, i) }) },
		// Everything goes on but one answer, which grows stale.
		"delay": func(t *rapid.T) {
			pick(t, len(w.answers), func(i int) {
				stale := take(&w.answers, i)
				w.wait(time.Minute)
				w.settle()
				w.answers = append(w.answers, stale)
			})
		},
		"wait": func(t *rapid.T) {
			w.wait(rapid.SampledFrom([]time.Duration{time.Second / 4, 4 * time.Second, time.Minute}).Draw(t, "time"))
		},
		"mine": func(*rapid.T) { w.mine() },
		"crash": func(t *rapid.T) {
			if w.pending != nil && rapid.Bool().Draw(t, "the commit landed") {
				w.store()
			}
			w.restart()
		},
		"chain": func(t *rapid.T) {
			switch rapid.SampledFrom([]string{"reorg", "evict", "fees", "lag", "outage"}).Draw(t, "fault") {
			case "reorg":
				w.chain.reorg()
			case "lag":
				w.chain.lies = []int64{-2, -1}
			case "evict":
				clear(w.chain.pool)
			case "fees":
				w.chain.baseFee = rapid.SampledFrom([]int64{10, 100, 5000}).Draw(t, "base fee")
			default:
				w.down = !w.down
			}
			w.step(w.head())
		},
	}
	if w.ledger != nil {
		w.ledger.addFaults(steps)
	}
	return steps
}

func (l *modelLedger) addFaults(steps map[string]func(*rapid.T)) {
	steps["consensus"] = func(t *rapid.T) {
		l.handle(rapid.SampledFrom([]Outcome{Unknown, Unknown, Unknown, PoolFull, InsufficientFunds, Rejected}).Draw(t, "failure"))
	}
	steps["chain"] = func(t *rapid.T) {
		switch rapid.SampledFrom([]string{"lose", "purge", "door", "fees", "mirror", "outage"}).Draw(t, "fault") {
		case "lose":
			l.queue = l.queue[min(1, len(l.queue)):]
		case "purge":
			clear(l.receipts)
		case "door":
			l.refusal = rapid.SampledFrom([]Outcome{Unknown, PoolFull, PayerFunds, Stale, Rejected}).Draw(t, "refusal")
		case "fees":
			l.chain.baseFee = rapid.SampledFrom([]int64{10, 100, 5000}).Draw(t, "price")
		case "mirror":
			l.mirrored = len(l.chain.blocks)
		default:
			l.down = !l.down
		}
		l.step(l.head())
	}
}

// heal ends the faults, and gives the sender a few minutes to drain.
func (w *world) heal() {
	w.down, w.chain.baseFee, w.chain.lies = false, 10, nil
	if w.ledger != nil {
		w.ledger.refusal = Unknown
	}
	for range 100 {
		w.mine()
		w.wait(4 * time.Second)
		w.settle()
	}
	if m := w.machine; m.intake.Admissions().Len()+m.account.Waiters()+m.early.Len() > 0 || m.wallets.HasRequests() {
		w.t.Fatalf("requests were never answered")
	}
}

func drawWorld(t *rapid.T, holdsKey bool) *world {
	window := rapid.IntRange(1, 4).Draw(t, "window")
	if rapid.Bool().Draw(t, "envelopes") {
		return newLedgerWorld(t, holdsKey, window).world
	}
	return newWorld(t, holdsKey, window, rapid.Uint64Range(1, 3).Draw(t, "depth"))
}

func TestEveryOperationIsPaidOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := drawWorld(t, true)
		steps := w.faults()
		// An id's value is 10 × id, or one more for the other intent.
		submit := func(t *rapid.T) {
			id := rapid.Int64Range(0, 9).Draw(t, "id")
			w.submit(fmt.Sprint(id), 10*id+rapid.Int64Range(0, 1).Draw(t, "intent"))
		}
		steps["submit"], steps["a submit"] = submit, submit
		t.Repeat(steps)
		w.heal()

		payments := map[string]int{}
		w.chain.inclusions(func(tx modelTx, _ uint64) bool {
			payments[fmt.Sprint(tx.value/10)]++
			return false
		})
		for id := range w.nonces {
			if payments[id] != 1 || w.finished[id] == nil {
				t.Fatalf("%s was paid %d times, and is %+v; the sender is %+v", id, payments[id], w.stored(id), w.status)
			}
		}
		if len(payments) != len(w.nonces) || w.status.Backlog != 0 || w.status.Blocked != "" {
			t.Fatalf("%d ids were stored and %d paid; the sender is %+v", len(w.nonces), len(payments), w.status)
		}
	})
}

func TestAWalletsPoolDrains(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := drawWorld(t, false)
		steps := w.faults()
		draw := func(t *rapid.T) (uint64, int64) {
			return rapid.Uint64Range(0, 5).Draw(t, "nonce"), rapid.SampledFrom([]int64{20, 21, 200}).Draw(t, "price")
		}
		steps["a relay"] = func(t *rapid.T) { w.relay(draw(t)) }
		steps["count"] = func(*rapid.T) { w.countPending() }
		steps["send elsewhere"] = func(t *rapid.T) {
			nonce, price := draw(t)
			if tx := w.chain.sign(nonce, 2, price); w.ledger != nil {
				w.ledger.queue = append(w.ledger.queue, queued{"elsewhere", tx})
			} else {
				w.chain.accept(tx)
			}
		}
		t.Repeat(steps)
		w.heal()

		// Only entries beyond a gap in a mempool may be left, and the count must lead the wallet to that gap.
		gap := w.chain.nonce()
		for nonce := range w.live {
			if nonce <= gap || w.ledger != nil {
				t.Fatalf("nonce %d is still held, and the chain is at %d", nonce, gap)
			}
		}
		if reply := w.answer(w.countPending()); reply.Refusal != nil || reply.Nonce != gap {
			t.Fatalf("the pending count is %+v, want %d", reply, gap)
		}
		if w.record.Mark != 0 {
			t.Fatalf("the mark %d outlived the count %d", w.record.Mark, gap)
		}
	})
}

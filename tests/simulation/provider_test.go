package simulation

import (
	"math"
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

// The provider stands for a chain's adapter with its nodes. It may be wrong about counts, sends
// and what is missing. As in the adapters, a block that it shows was canonical when it was read.

var outcomeNames = [...]string{
	sender.Unknown: "unknown", sender.Accepted: "accepted", sender.AlreadyKnown: "already known", sender.NonceUsed: "nonce too low",
	sender.NonceGap: "nonce too high", sender.ReplacementUnderpriced: "replacement underpriced", sender.Underpriced: "underpriced",
	sender.InsufficientFunds: "insufficient funds", sender.PoolFull: "full", sender.Invalid: "invalid", sender.Rejected: "rejected",
	sender.PayerFunds: "the payer is empty", sender.Stale: "stale", sender.Unrecognised: "nein", sender.Busy: "slow down",
}

func (w *world) outage() string {
	if w.providerDown.on() {
		return "the provider is away"
	}
	return ""
}

const longestLag = 8

// chooseNode picks the node behind the provider's address that serves the next call.
func (w *world) chooseNode() { w.onStaleNode = w.uneven.on() && w.chance(w.staleShare) }

func (w *world) lags() bool { return w.lagging.on() || w.onStaleNode }

// visible is how many blocks the provider has.
func (w *world) visible() int {
	lag := 0
	if w.kind == withEnvelopes {
		lag = 2
	}
	if w.lags() {
		lag += longestLag
	}
	return max(1, len(w.blocks)-lag)
}

func (w *world) visiblyFinal(block int) bool { return block < min(w.finalBelow, w.visible()) }

func (w *world) head() sender.Head {
	return sender.Head{
		Up: !w.providerDown.on(), Fault: w.outage(), Number: uint64(w.visible() - 1), FinalBelow: uint64(min(w.finalBelow, w.visible())), Reorgs: w.reorgs,
		Market: sender.Market{BaseFee: big.NewInt(w.baseFee()), Tip: big.NewInt(w.goingTip())}, Learned: sender.Learned{MaxGas: 1_000_000},
	}
}

func (w *world) inclusion(e execution) sender.Inclusion {
	return sender.Inclusion{Receipt: w.receipt(e), Final: w.visiblyFinal(e.block), Reorgs: w.reorgs}
}

func (w *world) watch() {
	if w.machine == nil || w.watcherLate.on() {
		return
	}
	w.chooseNode()
	if visible := w.visible(); !w.providerDown.on() && visible > w.watched {
		var mined sender.Mined
		for _, e := range w.executions[w.nonceBelow(w.watched):w.nonceBelow(visible)] {
			mined.Inclusions = append(mined.Inclusions, w.inclusion(e))
		}
		if w.watched = visible; len(mined.Inclusions) > 0 && w.kind != withEnvelopes && !w.hidingReceipts.on() {
			w.answer(w.machine, mined)
		}
	}
	head := w.head()
	w.onStaleNode = false
	w.step(head)
}

func (w *world) performOnChain(effects sender.Effects) {
	if attempts := effects.Broadcast; len(attempts) > 0 {
		w.effect(func() sender.Event { return w.broadcast(attempts) })
	}
	if read := effects.ReadAccount; read != nil {
		w.awaitedRead, w.readAskedAt = read.Ticket, w.now
		w.effect(func() sender.Event { return w.readAccount(*read) })
	}
	if effects.CountFinal {
		w.effect(w.countFinal)
	}
	for _, replay := range effects.Replay {
		w.effect(func() sender.Event { return w.replay(replay.Inclusion) })
	}
	if estimates := slices.Clone(effects.Estimate); len(estimates) > 0 {
		w.effect(func() sender.Event {
			for i := range estimates {
				if !w.providerDown.on() {
					estimates[i].Gas = w.estimate()
				}
			}
			return sender.Estimated{Estimates: estimates}
		})
	}
	if hashes := effects.CheckPool; len(hashes) > 0 {
		w.effect(func() sender.Event {
			gone := func(hash common.Hash) bool { return w.pooled[w.byHash[hash].nonce] != w.byHash[hash] }
			return sender.PoolChecked{Hashes: hashes, Pooled: slices.DeleteFunc(slices.Clone(hashes), gone), Fault: w.outage()}
		})
	}
	if hashes := effects.FindReceipts; len(hashes) > 0 {
		w.effect(func() sender.Event { return w.search(hashes) })
	}
	if trace := effects.FindTaker; trace != nil {
		w.effect(func() sender.Event { return w.trace(trace.Nonce) })
	}
	if blocks := effects.CheckBlocks; len(blocks) > 0 {
		w.effect(func() sender.Event { return w.checkBlocks(blocks) })
	}
	if wrap := effects.Wrap; wrap != nil {
		w.effect(func() sender.Event { return w.wrap(*wrap) })
	}
	if attempts := effects.AskConsensus; len(attempts) > 0 {
		w.effect(func() sender.Event { return w.follow(attempts) })
	}
}

func (w *world) broadcast(attempts []storage.Attempt) (answer sender.Broadcasted) {
	for _, attempt := range attempts {
		tx := w.byHash[attempt.Hash]
		response := sender.Response{Hash: tx.hash, Outcome: w.send(tx, attempt.Envelope)}
		if response.Message = outcomeNames[response.Outcome]; attempt.Envelope != nil {
			response.Envelope = attempt.Envelope.ID
		}
		response.Elsewhere = w.kind == withEnvelopes && response.Outcome == sender.PoolFull && w.chance(0.3)
		response.NeedsGas = response.Outcome == sender.Invalid && tx.gas < w.leastGas()
		// Too little gas is no cause to cancel if the gas was ours to choose.
		if p := w.callers.byID[w.store.signedFor[tx]]; response.Outcome == sender.Invalid && (!response.NeedsGas || p == nil || p.gas > 0 || w.kind == withEnvelopes) {
			w.checker.calledInvalid[w.store.signedFor[tx]] = true
		}
		w.note("sent %s: %s", tx, response.Message)
		answer.Responses = append(answer.Responses, response)
		taken := response.Outcome == sender.Accepted || response.Outcome == sender.AlreadyKnown
		if !taken && (w.kind == withEnvelopes || w.kind == withSequencer && response.Outcome != sender.NonceUsed) {
			break
		}
	}
	return answer
}

func (w *world) send(tx *transaction, envelope *storage.Envelope) sender.Outcome {
	if !slices.Contains(w.wild, tx) {
		w.wild = append(w.wild, tx)
	}
	switch {
	case w.kind == withEnvelopes:
		outcome := w.admit(tx, envelope.ID)
		if w.misjudging.on() {
			return pick(w, sender.Unknown, sender.Stale, sender.Rejected)
		}
		return outcome
	case w.providerDown.on():
		return sender.Unknown
	case w.losingSends.on():
		return sender.Accepted
	case w.misjudging.on():
		if w.chance(0.5) {
			w.offer(tx)
		}
		return pick(w, sender.Unknown, sender.NonceUsed, sender.NonceGap, sender.ReplacementUnderpriced, sender.Underpriced,
			sender.InsufficientFunds, sender.PoolFull, sender.Invalid, sender.Rejected, sender.AlreadyKnown, sender.Unrecognised, sender.Busy)
	}
	return w.offer(tx)
}

func (w *world) pendingCount() uint64 {
	count := w.nonceBelow(w.visible())
	if w.kind == withMempool && !w.lags() {
		count = w.pendingNonce()
	}
	if w.countsOverGaps {
		for nonce := range w.pooled {
			count = max(count, nonce+1)
		}
	}
	return w.miscount(count)
}

func (w *world) readAccount(read sender.ReadAccount) sender.Event {
	account := sender.Account{
		Latest: w.miscount(w.nonceBelow(w.visible())), Pending: w.pendingCount(), Balance: big.NewInt(w.balanceBelow(w.visible()).coin), Delegated: w.delegated.on(),
	}
	if read.Block && w.kind != withEnvelopes {
		account.Block = w.miscount(uint64(w.visible() - 1))
	}
	if read.NoOpGas {
		account.NoOpGas = w.leastGas()
	}
	switch {
	case !read.Exact || w.kind != withEnvelopes:
	case w.payerEmpty.on():
		account.WhyNotExact = sender.Response{Outcome: sender.PayerFunds, Message: outcomeNames[sender.PayerFunds]}
	case w.lags() && w.chance(0.3):
		account.Exact, account.Pending = true, w.nonceBelow(w.visible())
	default:
		account.Exact, account.Pending = true, w.nonce()
	}
	w.note("read: latest %d, pending %d, block %d, exact %t %s", account.Latest, account.Pending, account.Block, account.Exact, w.outage())
	return w.labelRead(read, sender.AccountRead{Ticket: read.Ticket, Account: account, Fault: w.outage()})
}

func (w *world) countFinal() sender.Event {
	final := min(w.finalBelow, w.visible())
	counted := sender.FinalCounted{Block: uint64(final - 1), Count: w.nonceBelow(max(0, final)), Pending: w.pendingCount(), Fault: w.outage()}
	switch {
	case w.kind == withEnvelopes && w.payerEmpty.on():
		counted.Fault = outcomeNames[sender.PayerFunds]
	case w.kind == withEnvelopes:
		if counted.Block, counted.Pending = math.MaxUint64, 0; !w.lags() || w.chance(0.7) {
			counted.Count = w.nonce()
		}
	case final <= 0:
		counted.Fault = "there is no final block"
	}
	w.note("counted: %+v", counted)
	if counted.Fault == "" {
		w.noteDenial(counted.Block, max(counted.Count, counted.Pending))
	}
	return counted
}

// replay says no in doubt, as the adapter does.
func (w *world) replay(inclusion sender.Inclusion) sender.Mined {
	receipt := *inclusion.Receipt
	e, ok := w.seen(w.byHash[receipt.Hash].nonce)
	receipt.ReturnedFalse = ok && w.blocks[e.block] == receipt.BlockHash && e.result == returnedFalse
	inclusion.Receipt, inclusion.Replayed = &receipt, true
	return sender.Mined{Inclusions: []sender.Inclusion{inclusion}}
}

// estimate has a margin that dear data outgrows.
func (w *world) estimate() uint64 { return w.leastGas() + estimateMargin }

func (w *world) miscount(count uint64) uint64 {
	if !w.miscounting.on() {
		return count
	}
	return uint64(max(0, int64(count)+w.countError))
}

// seen returns what used the nonce, if the provider has that block.
func (w *world) seen(nonce uint64) (execution, bool) {
	if nonce >= w.nonceBelow(w.visible()) || w.providerDown.on() {
		return execution{}, false
	}
	return w.executions[nonce], true
}

func (w *world) search(hashes []common.Hash) sender.ReceiptsFound {
	searched := sender.ReceiptsFound{Hashes: hashes, Fault: w.outage()}
	for _, hash := range hashes {
		if e, ok := w.seen(w.byHash[hash].nonce); ok && e.hash == hash && !w.hidingReceipts.on() {
			searched.Inclusions = append(searched.Inclusions, w.inclusion(e))
		}
	}
	return searched
}

// trace reads blocks, so it finds even a transaction whose receipt is hidden.
func (w *world) trace(nonce uint64) sender.TakerFound {
	traced := sender.TakerFound{Nonce: nonce, Fault: w.outage()}
	first, ok := w.seen(nonce)
	for e := first; ok && e.block == first.block; e, ok = w.seen(e.nonce + 1) {
		if e.origin == creation {
			continue
		}
		w.note("traced %s to block %d", e.transaction, e.block)
		taker := storage.Taker{Hash: e.hash, BlockNumber: uint64(e.block), BlockHash: w.blocks[e.block], Authorization: e.origin == authorization}
		traced.Uses = append(traced.Uses, sender.Use{Nonce: e.nonce, Taker: taker, Intent: intentOf(e.to, e.value), Final: w.visiblyFinal(e.block)})
		if (w.kind != withEnvelopes || e.nonce == nonce) && !w.hidingReceipts.on() {
			traced.Inclusions = append(traced.Inclusions, w.inclusion(e))
		}
	}
	return traced
}

func (w *world) checkBlocks(asked []sender.Block) sender.BlocksChecked {
	if w.providerDown.on() {
		return sender.BlocksChecked{Fault: w.outage()}
	}
	checked := sender.BlocksChecked{Blocks: slices.Clone(asked)}
	for i, block := range asked {
		switch number := int(block.Number); {
		case number >= w.visible():
			checked.Fault = "a block is not known"
		case w.blocks[number] != block.Hash:
			checked.Blocks[i].Standing = sender.Orphaned
		case w.visiblyFinal(number):
			checked.Blocks[i].Standing = sender.Final
		}
	}
	return checked
}

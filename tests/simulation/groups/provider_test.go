package groups

import (
	"cmp"
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/internal/erc20"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

// view is the chain as one call to the provider finds it. While the provider lags, about half of the calls reach a node that is behind.
type view struct {
	*world
	of *node
	// height is how many blocks that node has.
	height int
}

func (w *world) viewOf(n *node) view {
	if w.during(w.lagging) && w.chance(0.6) {
		return view{w, n, max(1, len(w.blocks)-longestLag)}
	}
	return view{w, n, len(w.blocks)}
}

func (v view) account() account { return v.blocks[v.height-1].accounts[v.of.index] }

func (v view) final() int { return min(v.finalBelow, v.height) }

func (v view) shown() []*execution { return v.of.executions[:v.account().nonce] }

func (v view) pending() uint64 {
	count := v.account().nonce
	for v.height == len(v.blocks) && v.of.pool[count] != nil {
		count++
	}
	return count
}

func (v view) head() sender.Head {
	return sender.Head{
		Up: true, Number: uint64(v.height - 1), FinalBelow: uint64(v.final()), Reorgs: v.reorgs,
		Market: sender.Market{BaseFee: big.NewInt(v.baseFee()), Tip: big.NewInt(goingTip)},
	}
}

func (v view) inclusion(e *execution) sender.Inclusion {
	receipt := &storage.Receipt{
		Hash: e.hash, BlockNumber: uint64(e.block), BlockHash: v.blocks[e.block].hash, GasUsed: e.gas,
		EffectiveGasPrice: big.NewInt(e.price), Fee: big.NewInt(e.fee()),
	}
	if e.succeeded {
		receipt.Status = 1
	}
	if e.succeeded && *e.intent.To == token {
		receipt.Logs = []storage.Log{{Address: token, Topics: []common.Hash{erc20.TransferTopic}}}
	}
	return sender.Inclusion{Receipt: receipt, Final: e.block < v.final(), Reorgs: v.reorgs}
}

// watch gives a sender the head, which a quiet one gets only with its next event, and the receipts of new blocks.
func (w *world) watch(n *node) {
	if n.sender == nil {
		return
	}
	v := w.viewOf(n)
	n.head = new(v.head())
	var mined sender.Mined
	for _, e := range v.shown() {
		if e.block >= n.watched {
			mined.Inclusions = append(mined.Inclusions, v.inclusion(e))
		}
	}
	if n.watched = max(n.watched, v.height); len(mined.Inclusions) > 0 {
		w.effect(n, func() book.Event { return mined })
	}
}

func (w *world) performOnChain(n *node, effects *sender.Effects) {
	read := func(answer func(view) book.Event) { w.effect(n, func() book.Event { return answer(w.viewOf(n)) }) }
	if attempts := effects.Broadcast; len(attempts) > 0 {
		read(func(v view) book.Event { return v.send(attempts) })
	}
	if asked := effects.ReadAccount; asked != nil {
		read(func(v view) book.Event {
			a := v.account()
			return sender.AccountRead{Ticket: asked.Ticket, Account: sender.Account{
				Latest: a.nonce, Pending: v.pending(), Block: uint64(v.height - 1), Balance: big.NewInt(a.coin), NoOpGas: book.TransferGas,
			}}
		})
	}
	if asked := effects.ReadFunds; asked != nil {
		read(func(v view) book.Event { return v.funds(*asked) })
	}
	if effects.CountFinal {
		read(func(v view) book.Event {
			return sender.FinalCounted{Block: uint64(v.final() - 1), Count: v.blocks[v.final()-1].accounts[n.index].nonce, Pending: v.pending()}
		})
	}
	if estimates := slices.Clone(effects.Estimate); len(estimates) > 0 {
		read(func(v view) book.Event {
			for i := range estimates {
				estimates[i].Gas, _ = v.estimate(book.Order{Intent: estimates[i].Intent}, false)
			}
			return sender.Estimated{Estimates: estimates}
		})
	}
	if hashes := effects.CheckPool; len(hashes) > 0 {
		read(func(v view) book.Event {
			gone := func(hash common.Hash) bool { return n.pool[v.byHash[hash].nonce] != v.byHash[hash] }
			return sender.PoolChecked{Hashes: hashes, Pooled: slices.DeleteFunc(slices.Clone(hashes), gone)}
		})
	}
	if hashes := effects.FindReceipts; len(hashes) > 0 {
		read(func(v view) book.Event { return v.receipts(hashes) })
	}
	if asked := effects.FindTaker; asked != nil {
		read(func(v view) book.Event { return v.taker(asked.Nonce) })
	}
	if blocks := effects.CheckBlocks; len(blocks) > 0 {
		read(func(v view) book.Event { return v.standings(blocks) })
	}
}

func (v view) send(attempts []storage.Attempt) (answer sender.Broadcasted) {
	for _, attempt := range attempts {
		answer.Responses = append(answer.Responses, sender.Response{Hash: attempt.Hash, Outcome: v.broadcast(v.byHash[attempt.Hash])})
	}
	return answer
}

func (v view) funds(asked book.ReadFunds) book.FundsRead {
	a := v.account()
	funds := book.Funds{Count: a.nonce, Block: uint64(v.height - 1), Coin: big.NewInt(a.coin), BaseFee: big.NewInt(v.baseFee())}
	for range asked.Tokens {
		funds.Tokens = append(funds.Tokens, big.NewInt(a.tokens))
	}
	v.noteBalanceRead(funds)
	return book.FundsRead{Ticket: asked.Ticket, Funds: funds}
}

// estimate tries the call unless the order has its gas, and no token is to be asked.
func (v view) estimate(order book.Order, asksToken bool) (uint64, *book.Refusal) {
	has, tokens, p := v.account(), tokensOf(order.Intent), v.planAtMember(order.ID)
	switch {
	case order.Gas > 0 && !asksToken:
	case has.coin < order.Intent.Value.Int64():
		return order.Gas, book.Refusef(book.Unfunded, "insufficient funds for the estimate")
	case tokens != nil && has.tokens < tokens.Int64(), p != nil && p.fate == alwaysFails:
		return order.Gas, book.Refusef(book.WouldRevert, "the call reverts")
	case tokens != nil:
		return cmp.Or(order.Gas, tokenGas), nil
	}
	return cmp.Or(order.Gas, book.TransferGas), nil
}

func (v view) receipts(hashes []common.Hash) sender.ReceiptsFound {
	found := sender.ReceiptsFound{Hashes: hashes}
	for _, e := range v.shown() {
		if slices.Contains(hashes, e.hash) {
			found.Inclusions = append(found.Inclusions, v.inclusion(e))
		}
	}
	return found
}

func (v view) taker(nonce uint64) sender.TakerFound {
	found, shown := sender.TakerFound{Nonce: nonce}, v.shown()
	for _, e := range shown[min(int(nonce), len(shown)):] {
		if e.block == shown[nonce].block {
			taker := storage.Taker{Hash: e.hash, BlockNumber: uint64(e.block), BlockHash: v.blocks[e.block].hash}
			found.Uses = append(found.Uses, sender.Use{Nonce: e.nonce, Taker: taker, Intent: e.intent, Final: e.block < v.final()})
			found.Inclusions = append(found.Inclusions, v.inclusion(e))
		}
	}
	return found
}

func (v view) standings(asked []sender.Block) sender.BlocksChecked {
	answer := sender.BlocksChecked{Blocks: slices.Clone(asked)}
	for i := range answer.Blocks {
		switch b := &answer.Blocks[i]; {
		case int(b.Number) >= v.height:
			answer.Fault = "no such block yet"
		case v.blocks[b.Number].hash != b.Hash:
			b.Standing = sender.Orphaned
		case int(b.Number) < v.final():
			b.Standing = sender.Final
		}
	}
	return answer
}

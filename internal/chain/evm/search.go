package evm

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/anonymous"
	"github.com/dispatcher/dispatcher/internal/chain/evm/link"
	"github.com/dispatcher/dispatcher/sender"
)

const (
	getReceipt       = "eth_getTransactionReceipt"
	getBlockReceipts = "eth_getBlockReceipts"
	// A block's receipts take one call, however many they are. That is worth it for more than fewReceipts,
	// unless the block has busyBlockRatio times as many of others.
	fewReceipts    = 2
	busyBlockRatio = 100
	// bulkyBlock is how many transactions give a block's receipts a request of their own.
	bulkyBlock = 100
	// maxHashesAtOnce bounds the receipts that are asked for one by one, for one block or in one step of a search.
	maxHashesAtOnce = 200
)

func receiptCalls(hashes []common.Hash, results []*receipt) []link.Call {
	calls := make([]link.Call, len(hashes))
	for i, hash := range hashes {
		calls[i] = link.NewCall(&results[i], getReceipt, hash)
	}
	return calls
}

// validReceipts leaves out the answers that are null, or about another transaction.
func validReceipts(hashes []common.Hash, results []*receipt) (receipts []*receipt) {
	for i, r := range results {
		if r != nil && r.TransactionHash == hashes[i] {
			receipts = append(receipts, r)
		}
	}
	return receipts
}

// wanted is some transactions that a block lists.
type wanted struct {
	block  *block
	hashes []common.Hash
	// tries counts those that brought nothing, and refusals those in which the block's receipts were refused.
	tries, refusals int
	// progressed is set by a try that brought a receipt, or showed how to get them.
	progressed bool
}

// maxAge leaves a second try to the member itself, since the shared answer may be what failed.
func (w *wanted) maxAge() time.Duration {
	if w.tries > 0 {
		return 0
	}
	return sharedBlockLife
}

// goesByHash takes the cheaper way, and the other at every third try: a node may lack its index, or fail on a whole block.
func (w *wanted) goesByHash(p *provider) bool {
	cheaper := len(w.hashes) <= fewReceipts || len(w.hashes)*busyBlockRatio < len(w.block.Transactions)
	return !p.hasBlockReceipts() || cheaper != (w.tries%3 == 2)
}

func (p *provider) hasBlockReceipts() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return !time.Now().Before(p.noBlockReceiptsUntil)
}

func (p *provider) forgoBlockReceipts(period time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.noBlockReceiptsUntil = later(p.noBlockReceiptsUntil, time.Now().Add(period))
}

// receiptsIn makes one try for each block. It returns the receipts that it got, and takes their hashes off what is wanted.
func receiptsIn(ctx context.Context, p *provider, wants []*wanted) (receipts []*receipt) {
	var calls []link.Call
	results := make([][]*receipt, len(wants))
	// wholeCall is the place of the call for a block's receipts, or -1.
	wholeCall := make([]int, len(wants))
	for i, w := range wants {
		if wholeCall[i] = -1; w.goesByHash(p) {
			results[i] = make([]*receipt, min(len(w.hashes), maxHashesAtOnce))
			calls = append(calls, receiptCalls(w.hashes[:len(results[i])], results[i])...)
			continue
		}
		whole := link.NewCall(&results[i], getBlockReceipts, w.block.Hash)
		whole.Bulky, whole.MaxAge = len(w.block.Transactions) > bulkyBlock, w.maxAge()
		wholeCall[i], calls = len(calls), append(calls, whole)
	}
	_ = p.Do(ctx, link.Read, calls) // what is missing stays wanted
	for i, w := range wants {
		got := w.claim(results[i])
		receipts, w.progressed = append(receipts, got...), len(got) > 0
		switch {
		case wholeCall[i] < 0 && w.progressed && w.refusals > 1:
			p.forgoBlockReceipts(time.Minute)
		case wholeCall[i] < 0 || calls[wholeCall[i]].Err == nil:
		case link.Is(calls[wholeCall[i]].Err, link.NoMethod):
			p.forgoBlockReceipts(time.Hour)
			w.progressed = true
		default:
			w.refusals++
		}
	}
	return receipts
}

// claim returns those of the receipts that are wanted, and from this block.
func (w *wanted) claim(receipts []*receipt) (claimed []*receipt) {
	lacking := make(map[common.Hash]bool, len(w.hashes))
	for _, hash := range w.hashes {
		lacking[hash] = true
	}
	for _, r := range receipts {
		if r != nil && lacking[r.TransactionHash] && r.BlockHash == w.block.Hash && r.BlockNumber == w.block.Number && r.Status != nil {
			claimed = append(claimed, r)
			delete(lacking, r.TransactionHash)
		}
	}
	w.hashes = slices.DeleteFunc(w.hashes, func(hash common.Hash) bool { return !lacking[hash] })
	return claimed
}

// receiptsOf tries both ways at once, for a caller that has no later round.
func receiptsOf(ctx context.Context, p *provider, wants []*wanted) []*receipt {
	receipts := receiptsIn(ctx, p, wants)
	wants = slices.DeleteFunc(slices.Clone(wants), func(w *wanted) bool { return len(w.hashes) == 0 })
	for _, w := range wants {
		w.tries = 2
	}
	return append(receipts, receiptsIn(ctx, p, wants)...)
}

// inclusions keeps the receipts whose blocks still stand. Those blocks must list their transactions.
func (c *Chain) inclusions(ctx context.Context, p *provider, receipts []*receipt) (found []sender.Inclusion) {
	explainReverts(ctx, p, receipts)
	var at position
	for _, r := range receipts {
		if at.hash != r.BlockHash {
			if at = c.blocks.at(uint64(r.BlockNumber)); at.known && !at.final && time.Since(at.time) < youth+idlePause {
				c.young.add(at.header)
			}
		}
		if inclusion, ok := r.inclusion(at); ok {
			found = append(found, inclusion)
		}
	}
	return found
}

// listedReceipts keeps those of the receipts that their blocks list, since an index can outlive a reorg.
// It also returns the blocks. head, which may be nil, need not be read again.
func (c *Chain) listedReceipts(ctx context.Context, p *provider, lane link.Lane, receipts []*receipt, head *block) (listed []*receipt, blocks []*block, unclear error) {
	var numbers []uint64
	for _, r := range receipts {
		if number := uint64(r.BlockNumber); (head == nil || head.Hash != r.BlockHash) && !slices.Contains(numbers, number) {
			numbers = append(numbers, number)
		}
	}
	blocks, unclear = c.readBlocks(ctx, p, lane, numbers)
	blocks = slices.DeleteFunc(append(blocks, head), func(b *block) bool { return b == nil })
	for _, r := range receipts {
		lists := func(b *block) bool {
			return b.Hash == r.BlockHash && b.Number == r.BlockNumber && slices.Contains(b.Transactions, r.TransactionHash)
		}
		if slices.ContainsFunc(blocks, lists) && r.Status != nil {
			listed = append(listed, r)
		} else {
			unclear = cmp.Or(unclear, fmt.Errorf("the receipt of %s is not from a block known to be canonical", r.TransactionHash))
		}
	}
	return listed, blocks, unclear
}

// search asks for a few receipts by hash, and takes the others that their blocks list from there, so
// that a burst costs a few calls for each block. It returns what it has found even with an error.
func (c *Chain) search(ctx context.Context, p *provider, hashes []common.Hash) (found []sender.Inclusion, unclear error) {
	lacking := make(map[common.Hash]bool, len(hashes))
	for _, hash := range hashes {
		lacking[hash] = true
	}
	for size := 4; len(hashes) > 0; size = min(2*size, maxHashesAtOnce) {
		sample := hashes[:min(size, len(hashes))]
		results := make([]*receipt, len(sample))
		calls := receiptCalls(sample, results)
		failure := p.Do(ctx, link.Read, calls)
		receipts, blocks, unlisted := c.listedReceipts(ctx, p, link.Read, validReceipts(sample, results), nil)
		unclear = cmp.Or(unclear, p.firstFailure(calls), unlisted)
		for _, hash := range sample {
			delete(lacking, hash)
		}
		var wants []*wanted
		for _, b := range blocks {
			if listed := slices.DeleteFunc(slices.Clone(b.Transactions), func(hash common.Hash) bool { return !lacking[hash] }); len(listed) > 0 {
				wants = append(wants, &wanted{block: b, hashes: listed})
			}
		}
		receipts = append(receipts, receiptsOf(ctx, p, wants)...)
		for _, r := range receipts {
			delete(lacking, r.TransactionHash)
		}
		standing := c.inclusions(ctx, p, receipts)
		if found = append(found, standing...); len(standing) < len(receipts) {
			unclear = cmp.Or(unclear, errOvertaken)
		}
		if !link.IsAnswer(failure) && len(receipts) == 0 && !slices.ContainsFunc(calls, func(c link.Call) bool { return c.Err == nil }) {
			break
		}
		hashes = slices.DeleteFunc(slices.Clone(hashes), func(hash common.Hash) bool { return !lacking[hash] })
	}
	return found, unclear
}

// Receipts implements actors.Chain. Each provider is asked for what those before it lacked.
// It fails unless one of them had a clear answer for every hash.
func (c *Chain) Receipts(ctx context.Context, hashes []common.Hash) (inclusions []sender.Inclusion, err error) {
	providers, err := c.usable(ctx)
	for i, p := range providers {
		found, unclear := c.search(inTurn(ctx, i, providers), p, hashes)
		if i == 0 || unclear == nil {
			err = unclear
		}
		if i > 0 && len(found) > 0 && !anonymous.Is(ctx) {
			c.demote(providers[0], "it lacked a receipt that another provider had")
		}
		inclusions = append(inclusions, found...)
		hashes = notFound(hashes, found)
	}
	c.ownGas.note(inclusions)
	return inclusions, err
}

func notFound(hashes []common.Hash, found []sender.Inclusion) []common.Hash {
	return slices.DeleteFunc(slices.Clone(hashes), func(hash common.Hash) bool {
		return slices.ContainsFunc(found, func(in sender.Inclusion) bool { return in.Receipt.Hash == hash })
	})
}

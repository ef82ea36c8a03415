package evm

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/chain/evm/link"
	"github.com/dispatcher/dispatcher/internal/retry"
	"github.com/dispatcher/dispatcher/sender"
)

const (
	// maxCatchUp is the most blocks that are read to catch up, and maxFollowedByHash the most transactions
	// that are asked for in their place. What that misses, senders find by their counts.
	maxCatchUp        = 2048
	maxFollowedByHash = 500
	// maxBlocksPerRound and maxReceiptsPerRound bound what is held at once, and how long its receipts wait for each other.
	maxBlocksPerRound   = 16
	maxReceiptsPerRound = 5000
	// maxBlockTries is how often a block or its receipts are asked for, before they too are left to the senders.
	maxBlockTries = 6
)

var unreadPause = retry.Schedule{First: 200 * time.Millisecond, Longest: 5 * time.Second}

// sighting is a head, with the receipts that were asked for together with it.
type sighting struct {
	provider *provider
	head     *block
	// open counts the transactions that were on their way once the head had been read.
	open     int
	asked    []common.Hash
	receipts []*receipt
	// unclear is set when one of those calls failed.
	unclear bool
	// blockReceipts are those of the block that was expected, which may not be the head.
	blockReceipts []*receipt
}

func (s *sighting) askFor(hashes []common.Hash) []link.Call {
	s.asked, s.receipts = hashes, make([]*receipt, len(hashes))
	return receiptCalls(hashes, s.receipts)
}

// unreadBlock may hold transactions of ours whose receipts have not been reported.
type unreadBlock struct {
	number uint64
	// wanted has no block until that has been read.
	wanted
	dueAt time.Time
}

// scanner finds the receipts of watched transactions. It follows a few by their hashes, and many
// by reading every block, whichever takes fewer calls.
type scanner struct {
	*watcher
	wake signal
	// newest waits for the scanner. One that it had no time for is covered by the next.
	newest atomic.Pointer[sighting]

	// scanned is the last head that was taken. Blocks up to it are done, unless they are in unread, which is in order.
	scanned uint64
	begun   bool
	unread  []*unreadBlock
}

func (s *scanner) take(seen sighting) {
	s.newest.Store(&seen)
	s.wake.send()
}

func (s *scanner) run(ctx context.Context) {
	for ctx.Err() == nil {
		var found []sender.Inclusion
		if seen := s.newest.Swap(nil); seen != nil {
			found = s.plan(ctx, seen)
		}
		if len(found) == 0 {
			found = s.readRound(ctx)
		}
		number, due := s.scanned, time.Now().Add(time.Hour)
		for _, u := range slices.Backward(s.unread) {
			if due = earlier(due, u.dueAt); u.tries == 0 {
				number = u.number - 1
			}
		}
		if s.begun {
			s.report(found, func(n *news) { n.head.Number = number })
		}
		s.wake.sleep(ctx, due)
	}
}

// plan decides how the blocks up to a head are searched, and returns what it finds by hash.
func (s *scanner) plan(ctx context.Context, seen *sighting) (found []sender.Inclusion) {
	number := uint64(seen.head.Number)
	from := max(min(s.scanned+1, s.blocks.takeReplaced()), 1)
	if !s.begun {
		from = number
	}
	s.scanned, s.begun = number, true
	s.unread = slices.DeleteFunc(s.unread, func(u *unreadBlock) bool { return u.number >= from })
	listed, _, unclear := s.listedReceipts(ctx, seen.provider, link.Head, validReceipts(seen.asked, seen.receipts), seen.head)
	if found = s.inclusions(ctx, seen.provider, listed); from > number {
		return found
	}
	asked := len(seen.asked) >= seen.open && !seen.unclear && unclear == nil
	switch skipped := number - from; {
	case skipped == 0 || asked:
	case uint64(seen.open) <= min(skipped, maxFollowedByHash):
		// A failure here is made up for by the senders' own searches.
		more, _ := s.search(ctx, seen.provider, s.observer.Open(seen.open))
		found = append(found, more...)
	case skipped+uint64(len(s.unread)) <= maxCatchUp:
		for n := from; n < number; n++ {
			s.unread = append(s.unread, &unreadBlock{number: n})
		}
	}
	inHead := wanted{block: seen.head, hashes: notFound(s.watchedIn(seen.head), found)}
	found = append(found, s.inclusions(ctx, seen.provider, inHead.claim(seen.blockReceipts))...)
	if len(inHead.hashes) > 0 {
		s.unread = append(s.unread, &unreadBlock{number: number, wanted: inHead})
	}
	return found
}

func (s *scanner) watchedIn(b *block) (hashes []common.Hash) {
	for _, hash := range b.Transactions {
		if s.observer.Watches(hash) {
			hashes = append(hashes, hash)
		}
	}
	return hashes
}

// readRound reads some of the blocks that are due. One that fails waits for a pause of its own, and holds up no other.
func (s *scanner) readRound(ctx context.Context) (found []sender.Inclusion) {
	if s.observer.Watching().Open == 0 {
		s.unread = nil
	}
	var round []*unreadBlock
	for _, u := range s.unread {
		if len(round) < maxBlocksPerRound && !time.Now().Before(u.dueAt) && (len(round) == 0 || u.tries == round[0].tries) {
			round = append(round, u)
		}
	}
	if len(round) == 0 {
		return nil
	}
	providers, err := s.usable(ctx)
	if err != nil {
		for _, u := range s.unread {
			u.dueAt = time.Now().Add(time.Second)
		}
		return nil
	}
	// A second try goes to the same provider, since its node was most likely only late.
	p := providers[round[0].tries/2%len(providers)]
	round = s.readBlocksOf(ctx, p, round)
	var wants []*wanted
	for _, u := range round {
		if u.block != nil && len(u.hashes) > 0 {
			wants = append(wants, &u.wanted)
		}
	}
	if found = s.inclusions(ctx, p, receiptsIn(ctx, p, wants)); len(found) > 0 && p != providers[0] {
		s.demote(providers[0], "it lacked a receipt that another provider had")
	}
	for _, u := range round {
		if !u.progressed {
			u.tries++
			u.dueAt = time.Now().Add(unreadPause.After(u.tries))
		}
	}
	s.unread = slices.DeleteFunc(s.unread, func(u *unreadBlock) bool { return (u.block != nil && len(u.hashes) == 0) || u.tries == maxBlockTries })
	return found
}

// readBlocksOf reads the round's blocks that it lacks, and returns as much of the round as may ask for its receipts.
func (s *scanner) readBlocksOf(ctx context.Context, p *provider, round []*unreadBlock) []*unreadBlock {
	var lacking []*unreadBlock
	var numbers []uint64
	for _, u := range round {
		if u.progressed = false; u.block == nil {
			lacking, numbers = append(lacking, u), append(numbers, u.number)
		}
	}
	blocks, _ := s.readSharedBlocks(ctx, p, link.Read, numbers, round[0].maxAge()) // each that is nil is tried again
	for i, b := range blocks {
		if b != nil && s.blocks.at(numbers[i]).hash == b.Hash {
			lacking[i].block, lacking[i].hashes = b, s.watchedIn(b)
		}
	}
	receipts := 0
	for i, u := range round {
		if receipts += len(u.hashes); i > 0 && receipts > maxReceiptsPerRound {
			return round[:i]
		}
	}
	return round
}

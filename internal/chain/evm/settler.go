package evm

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/internal/chain/evm/link"
	"github.com/dispatcher/dispatcher/internal/retry"
)

const (
	// longestTagPause bounds how late a final block is noticed.
	longestTagPause = 30 * time.Second
	// mismatchesUntilTrouble lets a reorg that comes between two reads pass.
	mismatchesUntilTrouble = 2
	// tagPatience is how long a chain may have no final block at all before the status says so.
	tagPatience = time.Minute
	// usualCommit is about how long receipts take to be committed.
	usualCommit = 10 * time.Millisecond
	// mostCredit is how many reads in a row may come from a node that lags, before a chain no longer counts as final at once.
	mostCredit = 3
)

var settlerPause = retry.Schedule{First: 500 * time.Millisecond, Longest: longestTagPause}

// settler sees which of the blocks that hold our transactions stay, and when they become final.
type settler struct {
	*watcher

	// These are for the safe or finalized block. movedAt is when it last rose, or the wait for it began.
	tagReadAt, tagMovedAt time.Time
	tagFailures           int
	// tagReadTip is the tip as of that read, and tipAskedAt the first read at that tip. credit is above 0 while reads find the tip itself final.
	tagReadTip uint64
	tipAskedAt time.Time
	credit     int
	// ownTagAt is when this member last read it for itself.
	ownTagAt time.Time
	// These are for blocks that do not link.
	linkReadAt               time.Time
	linkFailures, mismatches int
	// recheckAt is the earliest time for the next look at young blocks.
	recheckAt time.Time
}

func (s *settler) run(ctx context.Context) {
	for ctx.Err() == nil {
		due := time.Now().Add(time.Hour)
		if s.head().Up {
			watch := s.observer.Watching()
			due = earlier(s.mendLinks(ctx), earlier(s.followTag(ctx, watch), s.recheck(ctx, watch)))
			s.report(nil, func(*news) {})
		}
		// The watchlist shows receipts only once they are committed, and nothing tells when that is.
		due = earlier(due, time.Now().Add(max(s.sinceMined(), usualCommit)))
		s.wakeSettler.sleep(ctx, due)
	}
}

// Each of the settler's duties does what is due, and returns when it is due next.

func (s *settler) followTag(ctx context.Context, watch actors.Watchlist) time.Time {
	known := s.blocks.extent()
	waiting := watch.Included > 0 && watch.Highest >= known.finalBelow
	if !waiting {
		s.tagMovedAt = time.Now()
	}
	// A burst's receipts take longer than this read. If their block is final by then, each is stored and announced once, not twice.
	isBurst := watch.Open >= leastForNextBlock && time.Since(s.demand.peek().sentAt) < idlePause
	waiting = waiting || (isBurst && s.mayHaveFinalTip(known))
	if s.config.FinalityTag == "" || (!waiting && s.tagFailures == 0 && !s.tagReadAt.IsZero()) {
		return time.Now().Add(time.Hour)
	}
	if due := s.tagReadAt.Add(s.tagPause(watch, known, waiting)); time.Now().Before(due) {
		return due
	}
	maxAge := s.tagAge()
	s.tagReadAt = time.Now()
	err := s.withFailover(ctx, func(ctx context.Context, p *provider) error {
		age, err := s.readTag(ctx, p, maxAge)
		s.tagReadAt = s.tagReadAt.Add(-age)
		return err
	})
	s.noteTag(known)
	if errors.Is(err, errNoFinalBlock) && time.Since(s.tagMovedAt) < tagPatience {
		err = nil
	}
	trouble := ""
	if s.tagFailures++; err == nil {
		s.tagFailures = 0
	} else if s.tagFailures >= failuresUntilDown {
		trouble = err.Error()
	}
	s.report(nil, func(n *news) { n.tagTrouble = trouble })
	return time.Now()
}

// noteTag compares what a read has shown with what was known before it.
func (s *settler) noteTag(before extent) {
	finalBelow := s.blocks.extent().finalBelow
	if finalBelow > before.finalBelow {
		s.tagMovedAt = time.Now()
	}
	if before.tip != s.tagReadTip {
		s.tagReadTip, s.tipAskedAt = before.tip, s.tagReadAt
	}
	if finalBelow > before.tip {
		s.credit = min(s.credit+1, mostCredit)
	} else {
		s.credit = max(s.credit-1, 0)
	}
}

// mayHaveFinalTip is for a new block of a chain whose blocks are final at once.
func (s *settler) mayHaveFinalTip(known extent) bool {
	return s.credit > 0 && known.tip > s.tagReadTip && known.tip >= known.finalBelow
}

// tagPause waits for as long as the blocks take that the final one lacks. Finality that is slow, or stands still, is asked less often.
func (s *settler) tagPause(watch actors.Watchlist, known extent, waiting bool) time.Duration {
	switch {
	case s.tagFailures > failuresUntilDown && !waiting:
		return idlePause
	case s.tagFailures > 0:
		return settlerPause.After(s.tagFailures)
	case s.config.PollInterval > 0:
		return s.config.PollInterval
	case s.mayHaveFinalTip(known):
		return shortestPause
	}
	blockTime := s.head().Learned.BlockTime
	lacking := time.Duration(min(known.untilFinal(watch.Lowest), math.MaxInt16)) * blockTime
	// Only the newest block is not final, and may be within a moment.
	if known.tip == known.finalBelow {
		lacking = min(lacking, max(2*shortestPause, 4*s.tagReadAt.Sub(s.tipAskedAt)))
	}
	lag := time.Duration(min(known.tip-min(known.tip, known.finalBelow), math.MaxInt16)) * blockTime
	return min(max(shortestPause, lacking, lag/16, s.tagReadAt.Sub(s.tagMovedAt)/2), longestTagPause)
}

var errNoFinalBlock = errors.New("so nothing can become final: wait for one, or set confirmations to a number of blocks")

// readTag reads the safe or finalized block, and takes the chain as final up to it. It returns the age of another member's answer.
func (c *Chain) readTag(ctx context.Context, p *provider, maxAge time.Duration) (age time.Duration, _ error) {
	var tagged *block
	tag, asked := c.config.FinalityTag, c.blocks.beginRead()
	calls := []link.Call{blockByTag(&tagged, tag)}
	calls[0].MaxAge = maxAge
	switch err := p.Do(ctx, link.Head, calls); {
	case !link.IsAnswer(err):
		return 0, err
	case err != nil && !strings.Contains(err.Error(), "not found"):
		return 0, fmt.Errorf("%s does not know the %q block (%w): set confirmations to a number of blocks", p.Host, tag, err)
	case tagged == nil:
		return 0, fmt.Errorf("%s has no %q block, %w", p.Host, tag, errNoFinalBlock)
	}
	asked.at = asked.at.Add(-calls[0].Age)
	if err := c.blocks.remember(asked, tagged); err != nil {
		return 0, err
	}
	c.blocks.noteProved(uint64(tagged.Number), tagged.Hash)
	c.blocks.noteFinal(tagged, uint64(tagged.Number)+1)
	return calls[0].Age, nil
}

// mendLinks reads a block again when the one after it names another parent. That is how a reorg is followed
// down to its fork. If both come back as they were, the provider's blocks do not link, and prove nothing.
func (s *settler) mendLinks(ctx context.Context) time.Time {
	number, found := s.blocks.newestUnlinked()
	if tip := s.blocks.extent().tip; s.mismatches >= mismatchesUntilTrouble && tip > 0 {
		number, found = tip-1, true
	}
	if !found {
		s.linkFailures, s.mismatches = 0, 0
		return time.Now().Add(time.Hour)
	}
	if due := s.linkReadAt.Add(settlerPause.After(s.linkFailures)); time.Now().Before(due) {
		return due
	}
	s.linkReadAt = time.Now()
	err := s.withFailover(ctx, func(ctx context.Context, p *provider) error { return s.readPair(ctx, p, number) })
	if s.linkFailures++; err == nil {
		s.linkFailures, s.mismatches = 0, 0
		s.setLinkTrouble("")
	} else if errors.Is(err, errUnlinked) {
		if s.mismatches++; s.mismatches >= mismatchesUntilTrouble {
			s.setLinkTrouble(err.Error())
		}
	}
	return time.Now()
}

var errUnlinked = errors.New("gives blocks whose parent hash is not the hash of the block before, so none can be proved final: put another provider into the chain's urls")

// readPair reads a block and the one after it.
func (c *Chain) readPair(ctx context.Context, p *provider, number uint64) error {
	pair, err := c.readBlocks(ctx, p, link.Head, []uint64{number, number + 1})
	if err == nil && pair[1].ParentHash != pair[0].Hash {
		return fmt.Errorf("%s %w", p.Host, errUnlinked)
	}
	return err
}

func (s *settler) setLinkTrouble(trouble string) {
	s.blocks.setFrozen(trouble != "")
	s.report(nil, func(n *news) {
		if trouble != "" && n.linkTrouble == "" {
			s.config.Logger.Warn("the chain's provider is failing", "chain", s.config.ID, "error", trouble)
		}
		n.linkTrouble = trouble
	})
}

// recheck reads again the blocks that a reorg may have taken, since nothing else reads the chain while no transaction is on its way.
func (s *settler) recheck(ctx context.Context, watch actors.Watchlist) time.Time {
	if time.Now().Before(s.recheckAt) {
		return s.recheckAt
	}
	// Sends come first, and the scanner that follows them links most of these blocks anyway.
	if p := s.route.Load().provider; watch.Open > maxAskedWithHead && p != nil && p.Limits().Saturated {
		return time.Now().Add(time.Second)
	}
	known := s.blocks.extent()
	numbers, next := s.young.takeDue(s.blocks, known.finalBelow, s.head().Learned.BlockTime)
	// A reorg of an older block also replaces the newest one.
	if watch.Included > 0 && watch.Highest >= known.finalBelow && watch.Highest <= known.tip {
		if top := s.blocks.lineTop(watch.Highest, math.MaxUint64); time.Since(top.readAt) >= idlePause && !slices.Contains(numbers, top.number) {
			numbers = append(numbers, top.number)
		}
	}
	if len(numbers) == 0 {
		return next
	}
	err := s.withFailover(ctx, func(ctx context.Context, p *provider) error {
		_, err := s.readSharedBlocks(ctx, p, link.Read, numbers, time.Second)
		return err
	})
	if s.recheckAt = time.Now().Add(time.Second); err != nil {
		s.recheckAt = time.Now().Add(longestQuietPause)
		s.demand.noteDoubt() // the chain may have become shorter
	}
	return s.recheckAt
}

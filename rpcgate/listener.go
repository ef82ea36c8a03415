package rpcgate

import (
	"encoding/json"
	"errors"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
)

// listener is a subscription or a filter, as its feed sees it. The feed's lock guards it, and is held while it is called.
type listener struct {
	// criteria is nil for heads.
	criteria *criteria
	// subscribed is set where events are pushed. Such a one is muted until its wallet has the id.
	subscribed, muted bool
	ofCaller          bool
	// hasHistory is set when it is given logs up to after as well, which the feed cannot take back.
	hasHistory bool
	// give reports false once the listener is gone. end tells it that it would miss events.
	give func(json.RawMessage) bool
	end  func(cause error)

	// start is the head at which it was added.
	start block
	// after is the last block that it is not given.
	after     hexutil.Uint64
	afterHash common.Hash
}

func isAny(*listener) bool          { return true }
func isSubscribed(l *listener) bool { return l.subscribed }
func wantsLogs(l *listener) bool    { return l.criteria != nil }

// fail returns what advance then does.
func (l *listener) fail(cause error) bool {
	l.end(cause)
	return false
}

// advance takes back the logs of the replaced blocks, and gives the branch's events. It notes its logs in given, and reports whether the listener goes on.
func (l *listener) advance(replaced, branch []block, given map[*eventLog]bool) bool {
	if l.muted {
		if last := branch[len(branch)-1]; last.Number >= l.after {
			l.after = last.Number
			l.afterHash = last.Hash
		}
		return true
	}
	for _, b := range replaced {
		for _, log := range b.logs {
			if l.wants(log) && !l.give(log.removed()) {
				return false
			}
		}
	}
	// What replaces the block that it began after is news to it.
	if len(replaced) > 0 && replaced[0].Number <= l.after && l.after <= replaced[len(replaced)-1].Number && !l.hasHistory {
		l.after = branch[0].Number - 1
		l.afterHash = branch[0].ParentHash
	}
	for _, b := range branch {
		if b.Number == l.after+1 && b.ParentHash != l.afterHash {
			return l.fail(errors.New("a reorg has replaced blocks from before the start"))
		}
		if l.criteria == nil && b.Number > l.after && !l.give(l.head(b)) {
			return false
		}
		for i, log := range b.logs {
			if l.wants(log) {
				if given[&b.logs[i]] = true; !l.give(log.raw) {
					return false
				}
			}
		}
	}
	return true
}

func (l *listener) wants(log eventLog) bool {
	return l.criteria != nil && log.BlockNumber > l.after && l.criteria.matches(log)
}

func (l *listener) head(b block) json.RawMessage {
	if l.subscribed {
		return b.header
	}
	return encode(b.Hash)
}

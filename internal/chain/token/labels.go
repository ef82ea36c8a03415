package token

import (
	"context"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/lru"
)

const (
	maxLabels = 10_000
	// labelLife is short of for ever because a proxy's token can be upgraded.
	labelLife = 10 * time.Minute
)

// Labels spares providers the two calls that a label costs each time that an amount is shown. It keeps no failure,
// since an address that is no token now may be one in the next block. It is safe for concurrent use.
type Labels struct {
	kept *lru.Cache[labelKey, keptLabel]
}

type labelKey struct {
	chainID uint64
	token   common.Address
}

type keptLabel struct {
	Label
	readAt time.Time
}

// NewLabels returns an empty cache.
func NewLabels() *Labels { return &Labels{lru.NewCache[labelKey, keptLabel](maxLabels)} }

// Read is ReadLabel, for a label that is not kept.
func (l *Labels) Read(ctx context.Context, chainID uint64, chain Caller, token common.Address) (Label, error) {
	key := labelKey{chainID, token}
	if kept, found := l.kept.Get(key); found && time.Since(kept.readAt) < labelLife {
		return kept.Label, nil
	}
	label, err := ReadLabel(ctx, chain, token)
	if err == nil {
		l.kept.Add(key, keptLabel{label, time.Now()})
	}
	return label, err
}

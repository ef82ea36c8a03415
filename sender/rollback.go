package sender

import (
	"fmt"
	"slices"

	"github.com/dispatcher/dispatcher/storage"
)

// awaitsReview reports whether the sender is paused because its store has lost commits.
func (m *Machine) awaitsReview() bool {
	return m.record.Paused && !m.record.Rollback.Epoch.IsZero() && !m.record.Rollback.Resumed
}

func (m *Machine) describeRollback(status *Status) {
	known, used := m.record.Rollback.KnownBelow, max(m.firstFree(), m.usedBelow, m.record.Unknown.Below)
	finding := "the chain shows no nonce that it does not know"
	if !m.activated {
		finding = "the chain has not been read yet"
	} else if used > known {
		status.UnknownFrom, status.UnknownBelow = known, used
		finding = fmt.Sprintf("it does not know nonces %d to %d, which are used", known, used-1)
	}
	status.Blocked = BlockedByPause
	status.BlockedDetail = "the store was restored or has lost commits, and " + finding + ". A retry of a forgotten id pays again, so check those before you resume"
}

// mayBeForgottenAttempt reports whether a use could be the operation's own, signed after the point that the store went back to.
func (m *Machine) mayBeForgottenAttempt(s *slot, use Use) bool {
	return s.Nonce < m.record.Rollback.KnownBelow && !use.Taker.Authorization && s.Intent.DifferingField(use.Intent) == ""
}

// adopt takes such a use as an attempt, since "displaced" would invite a second payment.
// Its signed bytes are gone, so it waits for a final receipt.
func (m *Machine) adopt(s *slot, use Use, inclusions []Inclusion) {
	i := slices.IndexFunc(inclusions, func(found Inclusion) bool { return found.Final && found.Receipt.Hash == use.Taker.Hash })
	if i < 0 {
		return
	}
	attempt := storage.Attempt{Hash: use.Taker.Hash, Kind: storage.Original, CreatedAt: m.stamp(), Fees: storage.Fees{Cap: inclusions[i].Receipt.EffectiveGasPrice}}
	if len(s.Attempts) > 0 {
		attempt.Kind = storage.Bump
	}
	m.addAttempt(s, attempt)
	inclusions[i].Replayed = true // the attempt has no bytes to be sent meanwhile
	m.include(inclusions[i])
}

package sender

import (
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/internal/retry"
	"github.com/dispatcher/dispatcher/storage"
)

// trace is the search for what used a slot's nonce.
type trace struct {
	traceAt     time.Time
	traceBefore uint64
	// traces counts those that came to an end. scanned is set once one had to scan blocks.
	traces  int
	scanned bool
}

// planTrace asks about the unexplained operation that has waited longest, so that one which
// can never be explained does not keep the others open.
func (m *Machine) planTrace() {
	if !m.head.Up || !m.tracing.free(m.now) {
		return
	}
	if m.effects.Trace = m.unknownTrace(); m.effects.Trace != nil {
		m.tracing.start(m.now)
	}
	if m.nothingToTrace || m.effects.Trace != nil {
		return
	}
	var next *slot
	for s := range m.open.all {
		if s.Nonce > m.chainNonce() {
			break
		}
		if s.unexplained && s.IsOperation() && s.Taker == nil && !m.now.Before(s.traceAt) && (next == nil || s.traceAt.Before(next.traceAt)) {
			next = s
		}
	}
	if m.nothingToTrace = next == nil; next != nil {
		pause := retry.Schedule{First: m.config.RebroadcastAfter, Longest: longestTracePause}
		if next.scanned {
			pause = retry.Schedule{First: m.config.RebroadcastAfter, Longest: longestScanPause, Growth: 4}
		}
		next.traceAt = m.now.Add(pause.After(next.traces + 1))
		m.tracing.start(m.now)
		m.effects.Trace = &Trace{Nonce: next.Nonce, Since: next.CreatedAt.Add(-longestCountLag), Before: next.traceBefore, Repeated: next.traces > 0 || m.traceFault != ""}
	}
}

func (traced Traced) apply(m *Machine) {
	m.tracing.finish(m.now, traced.Fault != "")
	m.traceFault = traced.Fault
	Mined{traced.Inclusions}.apply(m)
	m.explainUnknown(traced.Uses)
	for _, use := range traced.Uses {
		m.rememberStranger(use)
	}
	for _, use := range traced.Uses {
		m.noteUse(use, traced.Inclusions)
	}
	if s := m.slots[traced.Nonce]; s != nil && traced.Fault == "" {
		if s.traceBefore = traced.Before; traced.Before > 0 {
			s.traceAt, s.scanned = m.now.Add(retryPause), true
		} else {
			s.traces++
		}
	}
}

func (m *Machine) noteUse(use Use, inclusions []Inclusion) {
	s := m.slots[use.Nonce]
	if s == nil || !s.IsOperation() || !s.isOpen() || s.Attempt(use.Taker.Hash) != nil {
		return
	}
	if m.mayBeForgottenAttempt(s, use) {
		m.adopt(s, use, inclusions)
		return
	}
	m.noteStranger(s, use)
	taker := use.Taker
	taker.SameIntent = !taker.Authorization && s.Intent.DifferingField(use.Intent) == ""
	// Whether it has paid is in its receipt, and in what took other nonces. A few more traces wait for those.
	const patientTraces = 3
	i := slices.IndexFunc(inclusions, func(found Inclusion) bool {
		return found.Receipt.Hash == taker.Hash && found.Receipt.BlockHash == taker.BlockHash
	})
	if taker.SameIntent && i >= 0 {
		taker.Outcome = s.Intent.OutcomeOf(inclusions[i].Receipt)
	}
	elsewhere, untraced := m.mayBePaidElsewhere(s)
	if ((taker.SameIntent && i < 0) || (!taker.SameIntent && !elsewhere && untraced)) && s.traces < patientTraces {
		return
	}
	taker.Doubted = elsewhere || untraced
	m.setTaker(s, &taker)
	if use.Final {
		m.displace(s)
	}
}

func (m *Machine) setTaker(s *slot, taker *storage.Taker) {
	m.edit(s)
	m.update(s, func() { s.Taker = taker })
	s.trace = trace{}
	m.codeAt = time.Time{} // an authorisation may have taken the nonce
}

// displace needs the slot's Taker to be in a final block.
func (m *Machine) displace(s *slot) {
	m.record.OutsideNonces++
	m.forgetTokens(0)
	m.finalize(s, storage.Displaced, nil)
}

// countOutside counts the nonces up to end that were used with no entry of ours.
func (m *Machine) countOutside(end uint64) {
	start := m.record.CountedBelow
	if end <= start {
		return
	}
	ours := uint64(0)
	if end-start <= uint64(len(m.slots)) {
		for nonce := start; nonce < end; nonce++ {
			if m.slots[nonce] != nil {
				ours++
			}
		}
	} else {
		for nonce := range m.slots {
			if start <= nonce && nonce < end {
				ours++
			}
		}
	}
	// What the key did before the dispatcher had it is not outside activity.
	if m.activated || start > 0 {
		m.record.OutsideNonces += end - start - ours
	}
	m.record.CountedBelow, m.recordDirty = end, true
}

package sender

// A store that was put back, or a second node, gives an id another nonce than the one under which it was paid.
// So losing its nonce to another intent proves that an operation is unpaid only if no other stranger's transaction may be it.

// rememberStranger keeps the intent of a transaction that has taken the nonce of an open operation.
func (m *Machine) rememberStranger(use Use) {
	if s := m.slots[use.Nonce]; s != nil && s.IsOperation() && s.isOpen() && s.Attempt(use.Taker.Hash) == nil && !m.config.SharedKey {
		m.strangers[use.Nonce] = digestOf("", use.Intent)
	}
}

// mayBePaidElsewhere reports whether a stranger at another nonce has the slot's intent, or cannot be looked at,
// and whether one has yet to be traced.
func (m *Machine) mayBePaidElsewhere(s *slot) (elsewhere, untraced bool) {
	if m.config.SharedKey || s.isFiller() {
		return false, false
	}
	own := digestOf("", s.Intent)
	for nonce, digest := range m.strangers {
		// One that has the intent of the operation at its own nonce has paid that one.
		if other := m.slots[nonce]; nonce != s.Nonce && digest == own && (other == nil || other.DifferingField(s.Intent) != "") {
			return true, false
		}
	}
	if max(m.pending, m.record.Mark, m.record.Unknown.Below) > m.record.NextNonce {
		return true, false
	}
	for _, other := range m.openBelow(m.windowEnd()) {
		_, traced := m.strangers[other.Nonce]
		isTaken := other.unexplained || other.rival == foreignRival || (len(other.Attempts) == 0 && other.Nonce < m.firstFree())
		untraced = untraced || (isTaken && !traced && other.Taker == nil)
	}
	return false, untraced
}

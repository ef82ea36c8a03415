// Package spending sums amounts over a rolling window, in a record of bounded size.
package spending

import (
	"math/big"
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/storage"
)

// slicesPerWindow sets how late an amount leaves the window: by at most one slice, and never early.
const slicesPerWindow = 100

// Total is what was spent within the window that ends now.
func Total(s storage.Spending, now time.Time) *big.Int {
	total := new(big.Int)
	for _, slice := range recent(s, now) {
		total.Add(total, slice.Amount)
	}
	return total
}

// Add returns a copy with the amount spent now.
func Add(s storage.Spending, now time.Time, amount *big.Int) storage.Spending {
	if amount.Sign() == 0 {
		return s
	}
	s.Slices = slices.Clone(recent(s, now))
	slice := storage.Slice{From: now.UnixMilli(), Until: now.UnixMilli() + 1, Amount: amount}
	if last := len(s.Slices) - 1; last >= 0 && slice.From-s.Slices[last].From < s.Per.Milliseconds()/slicesPerWindow {
		open := s.Slices[last]
		s.Slices[last] = storage.Slice{From: open.From, Until: max(open.Until, slice.Until), Amount: new(big.Int).Add(open.Amount, amount)}
	} else {
		s.Slices = append(s.Slices, slice)
	}
	return s
}

func recent(s storage.Spending, now time.Time) []storage.Slice {
	for start := now.Add(-s.Per).UnixMilli(); len(s.Slices) > 0 && s.Slices[0].Until <= start; {
		s.Slices = s.Slices[1:]
	}
	return s.Slices
}

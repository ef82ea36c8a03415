package jetstream

import (
	"fmt"
	"testing"
	"time"

	"github.com/dispatcher/dispatcher/storage"
)

func TestAnIndexOfFormat1IsMendedToMatchTheArchive(t *testing.T) {
	// The archive's messages hold the nonces 0 and 1, 2 and 3, 3 again, and 4 and 5. Nonce 4 has the id of nonce 0.
	firstNonceFrom := map[uint64]int{1: 0, 2: 2, 5: 6}
	for purgedBelow, firstNonce := range firstNonceFrom {
		for _, removed := range []int{0, 1, 3, 5, 6} {
			t.Run(fmt.Sprintf("%d removed, and messages from %d", removed, purgedBelow), func(t *testing.T) {
				f, s, c := claimed(t)
				reused := entry(4, 0)
				reused.ID = "pay-0"
				finishAll(t, c, entry(0, 0), entry(1, 0))
				finishAll(t, c, entry(2, 0), entry(3, 0))
				finishAll(t, c, entry(3, 0))
				finishAll(t, c, reused, entry(5, 0))
				m, err := s.Manifest(t.Context(), func(m *storage.Manifest) error {
					m.Format = 1
					return nil
				})
				check(t, err)
				check(t, s.writing.Take(t.Context(), func() error {
					all, _, err := s.index.oldest(time.Now(), 0)
					check(t, err)
					s.index.progress.Format = 0
					return s.index.removeAll(all[:removed])
				}))
				check(t, s.purge(t.Context(), m.Epoch, purgedBelow))
				check(t, s.Close())

				s = f.open().(*store)
				defer func() { check(t, s.Close()) }()
				check(t, s.Migrate(t.Context()))
				listed, err := s.List(t.Context(), key, storage.Query{Limit: 9})
				if check(t, err); len(listed) != 6-firstNonce || s.Retained() != len(listed) || s.rebuilds.Load() != 0 {
					t.Fatalf("%d are listed and %d retained, after %d rebuilds", len(listed), s.Retained(), s.rebuilds.Load()/2)
				}
				for _, operation := range listed {
					want := operation.Nonce
					if want == 0 {
						want = reused.Nonce
					}
					found, err := s.FindByID(t.Context(), key, operation.ID)
					if check(t, err); found.Nonce != want {
						t.Fatalf("%s has nonce %d, want %d", operation.ID, found.Nonce, want)
					}
				}
			})
		}
	}
}

package e2e

import (
	"math/rand/v2"
	"sync"
	"testing"
)

// Forge's retries would hide a fault in this order, at the payer's expense.
func TestWithThePoolOffConcurrentSendsReachConsensusInOrder(t *testing.T) {
	const count = 40
	o := prepareHedera(t, lagging).start("")
	var sending sync.WaitGroup
	for _, nonce := range rand.Perm(count) {
		tx := o.signed(walletKey, uint64(nonce), 1)
		sending.Go(func() {
			if err := o.try(tx); err != nil {
				t.Errorf("nonce %d: %v", nonce, err)
			}
		})
	}
	sending.Wait()
	expectEqual(t, "the nonce", o.Nonce(wallet), count)
	expectEqual(t, "WRONG_NONCE", o.WrongNonces(), 0)
}

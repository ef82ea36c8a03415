package hedera

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/ethereum/go-ethereum/common"
)

// Behind a load balancer, every other nonce of a wallet goes to another member.
func TestAStreamOfHigherNoncesDoesNotKeepASendWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, wallet, start := newLines(), common.Address{1}, time.Now()
		first, waited := l.join(wallet, 1), make(chan time.Duration, 1)
		go func() {
			if _, err := l.await(t.Context(), first, 0); err != nil {
				t.Error(err)
			}
			waited <- time.Since(start)
		}()
		for nonce := uint64(3); time.Since(start) < unrecordedTimeout; nonce += 2 {
			time.Sleep(gapPatience / 2)
			l.join(wallet, nonce)
		}
		if took := <-waited; took <= gapPatience || took > unrecordedTimeout/10 {
			t.Errorf("it waited %s", took)
		}
	})
}

package e2e

import (
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// awaitPendingNonce returns the first answer. Shards come back one by one after an outage or
// a takeover, so one sender's reply says nothing of another's shard.
func awaitPendingNonce(t *testing.T, endpoint *h.Chain, address common.Address) (nonce uint64) {
	t.Helper()
	h.Eventually(t, "the pending nonce is known", func() bool {
		var err error
		if nonce, err = endpoint.PendingNonceAt(t.Context(), address); err != nil {
			expectError(t, err, "the pending nonce is not known")
		}
		return err == nil
	})
	return nonce
}

// awaitLog allows for the pipe, through which a line can come later than the reply that followed it.
func awaitLog(t *testing.T, d *h.Dispatcher, words string) {
	t.Helper()
	h.Eventually(t, "the log has "+words, func() bool { return strings.Contains(d.Output(), words) })
}

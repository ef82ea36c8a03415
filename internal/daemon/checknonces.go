package daemon

import (
	"context"
	"fmt"

	"github.com/dispatcher/dispatcher/internal/config"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

func configuredKeys(settings config.Config) (keys []storage.Key) {
	for _, chain := range settings.Chains {
		for _, s := range chain.Senders {
			keys = append(keys, storage.Key{Chain: chain.ID, Address: s.Address()})
		}
	}
	return keys
}

// foretellPause compares a sender's count on the chain with what is stored. A nil store could not be read.
func foretellPause(ctx context.Context, r *report, chain connection, key storage.Key, store *storage.Inspection) {
	ctx, cancel := context.WithTimeout(ctx, checkProbeTimeout)
	defer cancel()
	subject := "sender " + key.Address.Hex()
	count, err := chain.ProbeCount(ctx, key.Address)
	if err != nil {
		r.warn(subject, []string{fmt.Sprintf("its count on chain %d could not be read: %s", key.Chain, err)})
		return
	}
	var stored storage.Live
	if store != nil {
		stored = store.Senders[key]
	}
	explained, used := sender.ExplainedBelow(stored), max(count, stored.Sender.Unknown.Below)
	switch {
	case used <= explained:
		r.line(subject, fmt.Sprintf("chain %d shows no nonce that the store does not know", key.Chain), nil)
	case store == nil:
		r.warn(subject, []string{fmt.Sprintf("chain %d shows nonces in use up to %d, which could not be compared with the store. That is fine if this dispatcher sent them; if not, the sender will pause", key.Chain, used-1)})
	default:
		r.warn(subject, []string{fmt.Sprintf("on chain %d it will start paused, unless these prove to be EIP-7702 authorisations: %s", key.Chain, sender.DescribeUnknown(explained, used))})
	}
}

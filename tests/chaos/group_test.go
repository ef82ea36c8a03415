package chaos

import (
	"context"
	"crypto/ecdsa"
	"fmt"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/params"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

const groupName = "hot"

// groupSenders send for the group alone, so that each of their nonces is one of its ids.
var groupSenders = []int{12, 13, 14, 15}

// groupOn is the group's account, which has no address.
func groupOn(chain uint64) account { return account{Chain: chain} }

func (a account) isGroup() bool { return a.Address == common.Address{} }

// accountOf is the one that the operation was submitted to.
func accountOf(operation client.Operation) account {
	if operation.Group != "" {
		return groupOn(operation.ChainID)
	}
	return account{operation.ChainID, common.Address(operation.From)}
}

func keysOf(indexes []int) (keys []*ecdsa.PrivateKey) {
	for _, index := range indexes {
		keys = append(keys, devnet.Key(index))
	}
	return keys
}

// submitToGroup takes turns between an id of its own and one that all workers send, over both entrances.
func (w *worker) submitToGroup(ctx context.Context, chain uint64, turn int) error {
	var group operations = w.client.SenderNamed(chain, groupName)
	if w.Number%2 == 0 {
		group = httpSender{addresses: slices.Concat(w.RPC[w.Number:], w.RPC[:w.Number]), path: fmt.Sprintf("/chains/%d/senders/%s", chain, groupName)}
	}
	id := fmt.Sprintf("%s-%d-%d", groupName, w.Number, turn)
	if turn%2 == 0 {
		id = fmt.Sprint(groupName, "-shared-", turn)
	}
	begin := time.Now()
	operation, err := group.Submit(ctx, client.SubmitRequest{ID: id, To: new(client.Address(recipient)), Value: client.NewWei(h.Tinybar(tinybar(id))), Gas: params.TxGas})
	if err != nil {
		return fmt.Errorf("submitting %s to the group on %d: %w", id, chain, err)
	}
	told := call{account: groupOn(chain), Kind: accepted, ID: id}
	if operation.Nonce != nil {
		told.Kind, told.Sender, told.Nonce = placed, common.Address(operation.From), *operation.Nonce
	}
	return w.report(told, begin)
}

// expectGroupSpread fails unless the group's offers have to cross between members.
func (r *run) expectGroupSpread() {
	ctx, cancel := context.WithTimeout(r.Context(), h.Patience)
	defer cancel()
	for _, chain := range chains {
		owners := map[string]bool{}
		for _, index := range groupSenders {
			owners[h.Must(r.client.Sender(chain, client.Address(devnet.Address(index))).Status(ctx))(r).Owner] = true
		}
		if len(owners) < 2 {
			r.Fatalf("the group's senders on chain %d are all on one member: %v", chain, owners)
		}
	}
}

// checkGroup shows that each acknowledged id has a nonce of its own, where callers were told that it is, and that the senders have used no other.
func (r *run) checkGroup(of account, its *history) {
	r.awaitFinals(of, its)
	type slot struct {
		sender common.Address
		nonce  uint64
	}
	r.mu.Lock()
	slots, ids, counts := map[string]slot{}, map[slot]string{}, map[common.Address]uint64{}
	for id := range its.nonces {
		event := r.finals[of][id]
		at := slot{common.Address(event.From), *event.Nonce}
		slots[id], ids[at] = at, id
		counts[at.sender]++
	}
	r.mu.Unlock()
	if len(ids) != len(slots) || len(counts) < 2 {
		r.Fatalf("VIOLATION: the %d ids of the group on chain %d were paid with %d nonces of %d senders", len(slots), of.Chain, len(ids), len(counts))
	}
	for _, c := range its.calls {
		if told := (slot{c.Sender, c.Nonce}); c.Kind == placed && told != slots[c.ID] {
			r.Fatalf("VIOLATION: %s of the group on chain %d was given %v, and paid with %v", c.ID, of.Chain, told, slots[c.ID])
		}
	}
	for _, index := range groupSenders {
		sender := account{of.Chain, devnet.Address(index)}
		r.expectNonces(sender, counts[sender.Address])
	}
}

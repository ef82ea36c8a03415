package hedera

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"time"

	"github.com/ethereum/go-ethereum/core/vm"
	"github.com/hiero-ledger/hiero-sdk-go/v2/proto/services"
	hiero "github.com/hiero-ledger/hiero-sdk-go/v2/sdk"

	"github.com/dispatcher/dispatcher/internal/amount"
	"github.com/dispatcher/dispatcher/internal/chain"
	"github.com/dispatcher/dispatcher/mirror"
	"github.com/dispatcher/dispatcher/storage"
)

// leastPayerTinybar pays for a few failed envelopes.
const leastPayerTinybar = 1_000_000

// PublicNetwork is one of Hedera's own networks.
type PublicNetwork struct {
	Name    string
	ChainID uint64
	Mirror  string
}

// PublicNetworks lists them.
func PublicNetworks() []PublicNetwork {
	return []PublicNetwork{
		{"mainnet", 295, "https://mainnet-public.mirrornode.hedera.com"},
		{"testnet", 296, "https://testnet.mirrornode.hedera.com"},
		{"previewnet", 297, "https://previewnet.mirrornode.hedera.com"},
	}
}

// Probe checks the mirror's identity and version, the payer and the paymasters, and that a consensus node answers.
func (c *Chain) Probe(ctx context.Context) []chain.Probe {
	latest, err := c.mirror.LatestBlock(ctx)
	if err == nil {
		err = c.identify(ctx)
	}
	probes := []chain.Probe{{Finding: fmt.Sprintf("the mirror %s is at block %d", c.mirror.Host(), latest.Number), Err: withRemedy(err)}}
	if err != nil {
		return probes
	}
	if c.config.Mirror.Web3URL != "" {
		_, err := c.mirror.Call(ctx, askChainID)
		probes = append(probes, chain.Probe{Finding: "the mirror for calls answers", Err: withRemedy(err)})
	}
	if c.config.Payer == nil {
		return append(probes, chain.Probe{Finding: "it is read-only, and has no payer"})
	}
	probes = append(probes, c.probePayer(ctx, "payer", c.config.Payer))
	for _, paymaster := range c.config.Paymasters {
		if paymaster.Payer != c.config.Payer {
			probes = append(probes, c.probePayer(ctx, "paymaster", paymaster.Payer))
		}
	}
	return append(probes, c.probeNodes(ctx))
}

// withRemedy marks the failures of a mirror that waiting will not mend.
func withRemedy(err error) error {
	switch {
	case errors.Is(err, mirror.ErrTooOld):
		return fmt.Errorf("%w: %w: upgrade it, or use another", chain.ErrUnusableMirror, err)
	case errors.Is(err, mirror.ErrAccessDenied):
		return fmt.Errorf("%w: %w: give the credentials that it wants in mirror_api_key (MIRROR_NODE_URL_HEADER_X_API_KEY) or mirror_auth_header (MIRROR_NODE_AUTH_HEADER)",
			chain.ErrUnusableMirror, err)
	}
	return err
}

// askChainID runs creation code that returns the chain id, which no route of the mirror gives.
var askChainID = mirror.Call{Gas: 200_000, Data: []byte{
	byte(vm.CHAINID), byte(vm.PUSH1), 0, byte(vm.MSTORE), byte(vm.PUSH1), 32, byte(vm.PUSH1), 0, byte(vm.RETURN),
}}

func (c *Chain) identify(ctx context.Context) error {
	err := c.mirror.CheckVersion(ctx)
	tooOld := errors.Is(err, mirror.ErrTooOld)
	if err == nil || tooOld {
		c.mirrorTooOld.Store(tooOld)
	}
	if err == nil {
		err = c.compareIdentity(ctx)
	}
	if err == nil || tooOld || errors.Is(err, chain.ErrWrongChain) {
		c.identified.Store(err == nil)
	}
	return err
}

func (c *Chain) compareIdentity(ctx context.Context) error {
	// A mirror may run without its simulator. Then its first block and the payer's key remain as evidence.
	output, err := c.mirror.Call(ctx, askChainID)
	if id := new(big.Int).SetBytes(output); err == nil && len(output) == 32 && id.Cmp(new(big.Int).SetUint64(c.config.ID)) != 0 {
		return fmt.Errorf("%w: the mirror %s serves chain %d, not %d: correct the mirror's URL or the chain id", chain.ErrWrongChain, c.mirror.Host(), id, c.config.ID)
	}
	first, err := c.mirror.BlockByNumber(ctx, 0)
	if err != nil && !errors.Is(err, mirror.ErrNotFound) {
		return err
	}
	return c.config.Bind.Compare(ctx, c.mirror.Host(), storage.Chain{ID: c.config.ID, Genesis: first.Hash})
}

func (c *Chain) probePayer(ctx context.Context, role string, payer *Payer) chain.Probe {
	account, err := c.mirror.Account(ctx, payer.account.String())
	balance := amount.Hbar.Format(wei(account.Balance))
	// A key list or a threshold key cannot be compared with ours.
	simpleKey := account.Key.Type == "ED25519" || account.Key.Type == "ECDSA_SECP256K1"
	switch {
	case errors.Is(err, mirror.ErrNotFound) || account.Deleted:
		err = fmt.Errorf("%w: the mirror %s has no account %s: correct the %s's id, or the mirror's URL", chain.ErrWrongPayer, c.mirror.Host(), payer.account, role)
	case err != nil:
		err = withRemedy(err)
	case simpleKey && payer.place != "" && !payer.hasKey(account.Key.Key):
		err = fmt.Errorf("%w: the configuration has %s, and the key of %s is of the type %s, with the address %s",
			chain.ErrWrongPayer, payer.address, payer.account, account.Key.Type, addressInMirror(account.Key.Key))
	case simpleKey && !payer.hasKey(account.Key.Key):
		err = fmt.Errorf("%w: the key is not that of %s, which has an %s key: correct the key or its format", chain.ErrWrongPayer, payer.account, account.Key.Type)
	case account.Balance < leastPayerTinybar:
		err = fmt.Errorf("the %s %s has %s: fund it, or it can pay for nothing", role, payer.account, balance)
	default:
		_, err = payer.sign(ctx, nil)
	}
	return chain.Probe{Finding: fmt.Sprintf("the %s %s has %s", role, payer.account, balance), Err: err}
}

// probeNodes needs one node that answers, and none that has another account than the one given for it.
func (c *Chain) probeNodes(ctx context.Context) chain.Probe {
	if err := c.loadNodes(ctx); err != nil {
		return chain.Probe{Err: err}
	}
	nodes := c.network.usable()
	answers := make(chan chain.Probe, len(nodes))
	for _, n := range nodes {
		go func() {
			answers <- chain.Probe{Finding: fmt.Sprintf("node %s answers, of %d known", n.account, len(nodes)), Err: c.probeNode(ctx, n)}
		}()
	}
	const patienceForTheRest = time.Second
	var found chain.Probe
	var enough <-chan time.Time
	for range nodes {
		select {
		case probe := <-answers:
			if errors.Is(probe.Err, chain.ErrWrongNode) && len(c.config.Nodes) > 0 {
				return probe
			}
			if enough == nil {
				if found = probe; probe.Err == nil {
					enough = time.After(patienceForTheRest)
				}
			}
		case <-enough:
			return found
		}
	}
	return found
}

// probeNode makes a query whose payment has long expired, and so is free. A node first checks that it is the one addressed.
func (c *Chain) probeNode(ctx context.Context, n *node) error {
	payer := c.config.Payer
	payment, err := payer.payment(ctx, hiero.NewTransactionIDWithValidStart(payer.account, time.Now().Add(-24*time.Hour)), n.id, 0)
	if err != nil {
		return err
	}
	reply, err := ask(ctx, n, n.accounts.GetAccountInfo, &services.Query{Query: &services.Query_CryptoGetInfo{
		CryptoGetInfo: &services.CryptoGetInfoQuery{Header: &services.QueryHeader{Payment: payment}, AccountID: accountProto(payer.account)},
	}})
	if reply.GetCryptoGetInfo().GetHeader().GetNodeTransactionPrecheckCode() == services.ResponseCodeEnum_INVALID_NODE_ACCOUNT {
		return fmt.Errorf("%w: the node at %s is not %s, and would take nothing: correct its account in the list of nodes", chain.ErrWrongNode, n.address, n.account)
	}
	return err
}

package e2e

import (
	"crypto/ecdsa"
	"fmt"
	"math/big"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
	"github.com/dispatcher/dispatcher/internal/devnet/hedera"
	"github.com/dispatcher/dispatcher/mirror"
	"github.com/dispatcher/dispatcher/storage"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

const tinybarPerHbar = 100_000_000

func withGas(gas uint64) func(*types.DynamicFeeTx) {
	return func(tx *types.DynamicFeeTx) { tx.Gas = gas }
}

func offering(tinybar int64) func(*types.DynamicFeeTx) {
	return func(tx *types.DynamicFeeTx) { tx.GasFeeCap = h.Tinybar(tinybar) }
}

func creating(code []byte) func(*types.DynamicFeeTx) {
	return func(tx *types.DynamicFeeTx) { tx.To, tx.Data = nil, code }
}

// accountID waits until the mirror shows the account.
func (o *onHedera) accountID(address common.Address) (id string) {
	o.t.Helper()
	reader := h.Must(mirror.New(mirror.Options{URL: o.MirrorURL()}))(o.t)
	defer reader.Close()
	h.Eventually(o.t, "the mirror shows the account", func() bool {
		account, _ := reader.Account(o.t.Context(), address.Hex())
		id = account.ID
		return id != ""
	})
	return id
}

// land sends a transaction and waits for its receipt.
func (o *onHedera) land(tx *types.Transaction) (receipt *types.Receipt) {
	o.t.Helper()
	h.Check(o.t, o.try(tx))
	h.Eventually(o.t, "it has a receipt", func() bool {
		receipt, _ = o.gate.TransactionReceipt(patient(o.t), tx.Hash())
		return receipt != nil
	})
	return receipt
}

// emptyWallets makes accounts that hold nothing, and that all draw on one share of the budget.
func (o *onHedera) emptyWallets(count int) (keys []*ecdsa.PrivateKey) {
	const defaultShards = 16
	for len(keys) < count {
		key := h.Must(crypto.GenerateKey())(o.t)
		if (storage.Key{Chain: hedera.ChainID, Address: h.Address(key)}).Shard(defaultShards) == 0 {
			o.SetBalance(h.Address(key), 0)
			keys = append(keys, key)
		}
	}
	o.accountID(h.Address(keys[count-1]))
	return keys
}

func TestGaslessSendsStayInsideTheDefaultBudget(t *testing.T) {
	for _, pool := range []bool{true, false} {
		t.Run(fmt.Sprint("pool=", pool), func(t *testing.T) {
			o := prepareHedera(t, quick)
			wallets, paymaster := o.emptyWallets(7), devnet.Address(8)
			o.serveAsRelay(fmt.Sprint("ENABLE_TX_POOL=", pool), "PAYMASTER_ENABLED=true", `PAYMASTER_WHITELIST=["*"]`, "MAX_GAS_ALLOWANCE_HBAR=5",
				fmt.Sprintf(`PAYMASTER_ACCOUNTS=[[%q,"HEX_ECDSA",%q,"1"]]`, o.accountID(paymaster), h.KeyText(devnet.Key(8))),
				fmt.Sprintf(`PAYMASTER_ACCOUNTS_WHITELISTS=[[%q,[%q]]]`, o.accountID(paymaster), o.to.Hex()))
			payerHad, paymasterHad := o.PayerBalance(), o.Balance(paymaster)

			free := o.signed(wallets[0], 0, 0, offering(0))
			expectEqual(t, "the status", o.land(free).Status, types.ReceiptStatusSuccessful)
			shown, _, err := o.gate.TransactionByHash(patient(t), free.Hash())
			h.Check(t, err)
			expectEqual(t, "the hash of what is shown", shown.Hash(), free.Hash())
			expectEqual(t, "what the paymaster paid", paymasterHad-o.Balance(paymaster), 21_000*networkPrice)
			o.land(o.signed(walletKey, 0, 1, offering(networkPrice-10), withGas(21_000)))
			o.land(o.signed(walletKey, 1, 1))
			expectEqual(t, "and after a low offer and a full one", paymasterHad-o.Balance(paymaster), 21_000*(networkPrice+10))
			expectEqual(t, "what the payer paid", payerHad-o.PayerBalance(), 0)

			calls := o.Stats().Calls
			expectError(t, o.try(o.signed(wallets[0], 1, 0, offering(0), withGas(2_000_000))), "needs 1.42 hbar from the paymaster, which gives at most 1 hbar")
			expectError(t, o.try(o.signed(wallets[0], 1, 1, offering(0))), "insufficient funds")
			expectError(t, o.try(o.signed(h.Must(crypto.GenerateKey())(t), 0, 0, offering(0))), "has no account")
			expectEqual(t, "envelopes for those refused", o.Stats().Calls, calls)

			// This succeeds, and uses 2.2 hbar of gas by writing far into memory.
			burn := func(key *ecdsa.PrivateKey, nonce uint64) *types.Transaction {
				return o.signed(key, nonce, 0, offering(0), withGas(3_500_000), creating(hexutil.MustDecode("0x6000621312d05200")))
			}
			for _, key := range wallets[1:6] {
				expectEqual(t, "the status", o.land(burn(key, 0)).Status, types.ReceiptStatusSuccessful)
			}
			expectError(t, o.try(burn(wallets[1], 1)), "payer_budget_per_wallet, 3 hbar")
			expectError(t, o.try(burn(wallets[6], 0)), "share of payer_budget, 15.625 hbar")
			if paid := payerHad - o.PayerBalance(); paid < 11*tinybarPerHbar || paid > 15*tinybarPerHbar {
				t.Errorf("the payer paid %d tinybar", paid)
			}
		})
	}
}

func TestAnAllowanceCountsWhenOnlyTheMirrorShowsThatItRan(t *testing.T) {
	o := prepareHedera(t, quick)
	o.serveAsRelay("PAYMASTER_ENABLED=true", `PAYMASTER_WHITELIST=["*"]`, "MAX_GAS_ALLOWANCE_HBAR=5")
	// That is the receipt of a second envelope, when the first has run and its node fell silent.
	const wrongNonce = 312
	o.RenameNextOutcome(wrongNonce)
	o.land(o.signed(walletKey, 0, 0, offering(0), withGas(2_500_000)))
	expectError(t, o.try(o.signed(walletKey, 1, 0, offering(0), withGas(2_500_000))), "payer_budget_per_wallet, 3 hbar")
}

func TestAFilesPaymasterPaysOnlyForItsRecipientsAndOutlastsACrash(t *testing.T) {
	o := prepareHedera(t, quick)
	paymaster, other := devnet.Address(8), devnet.Address(18)
	configure := func(key *ecdsa.PrivateKey) {
		o.d.Chains[0] = o.Setup()
		o.d.Chains[0].Settings += fmt.Sprintf("\n[[chains.paymasters]]\nrecipients = [%q]\nmax_allowance = \"3hbar\"\npayer_id = %q\npayer_key = %q\npayer_key_format = \"HEX_ECDSA\"",
			o.to.Hex(), o.accountID(paymaster), o.d.Secret("paymaster.key", h.KeyText(key)))
	}
	configure(devnet.Key(9))
	expectExit(t, o.d.Spawn("serve"), 1, "the key is not that of "+o.accountID(paymaster))
	configure(devnet.Key(8))
	o.start(poolOn)
	expectError(t, o.try(o.signed(walletKey, 0, 0, offering(0), func(tx *types.DynamicFeeTx) { tx.To = &other })), "max fee per gas less than block base fee")

	expectError(t, o.try(o.signed(walletKey, 9, 0, withGas(1_000_000), func(tx *types.DynamicFeeTx) { tx.Data = make([]byte, 50_000) })), "over its limit for wallets")

	had := o.Balance(paymaster)
	o.PauseConsensus()
	h.Check(t, o.try(o.signed(walletKey, 0, 1, offering(0))))
	o.awaitAdmitted(1)
	o.d.Crash()
	h.Eventually(t, "the envelope is offered again", func() bool { return o.Stats().Calls > 1 })
	o.ResumeConsensus()
	o.Await(wallet, 1, o.to, 1)
	o.awaitEmptyPool()
	expectEqual(t, "envelopes admitted", o.Stats().Accepted, 1)
	expectEqual(t, "what the paymaster paid", had-o.Balance(paymaster), 21_000*networkPrice)

	o.SetBalance(paymaster, 0)
	expectError(t, o.try(o.signed(walletKey, 1, 1, offering(0))), "paymaster "+o.accountID(paymaster)+" is out of funds")
	o.land(o.signed(walletKey, 1, 1))
}

func TestLargeEnvelopesCountByTheByte(t *testing.T) {
	bare := quick
	bare.NoDeployer = true
	o := prepareHedera(t, bare).start("")
	carrying := func(size int) func(*types.DynamicFeeTx) {
		return func(tx *types.DynamicFeeTx) { tx.Data, tx.Gas = make([]byte, size), 1_000_000 }
	}
	had := o.PayerBalance()
	expectError(t, o.try(o.signed(walletKey, 9, 0, carrying(50_000))), "could cost the dispatcher's payer 5.", "payer_budget_per_wallet, 3 hbar", "make it smaller")
	for range 3 {
		expectError(t, o.try(o.signed(walletKey, 9, 0, carrying(10_000))), "nonce too high")
	}
	expectError(t, o.try(o.signed(walletKey, 9, 0, carrying(10_000))), "at its limit for wallets")
	if lost := had - o.PayerBalance(); lost < 2*tinybarPerHbar || lost > 3*tinybarPerHbar {
		t.Errorf("the payer lost %d tinybar", lost)
	}

	// The largest contract that the EVM allows fits a wallet's budget, and a success leaves that whole.
	code := append(hexutil.MustDecode("0x6160006020f3"), make([]byte, 25_000)...)
	for nonce := range uint64(2) {
		expectEqual(t, "the status", o.land(o.signed(devnet.Key(5), nonce, 0, creating(code), withGas(6_000_000))).Status, types.ReceiptStatusSuccessful)
	}
	largest := o.pay("largest")
	largest.Data, largest.Gas = make([]byte, 130_560), 2_000_000
	submit(t, o.d.Sender(), largest)
	await(t, o.d.Sender(), "largest", client.StateSucceeded)

	// The CREATE2 deployer's keyless transaction offers 10 tinybar, and Hedera charges its sender the going price.
	var keyless types.Transaction
	h.Check(t, keyless.UnmarshalBinary(hexutil.MustDecode("0xf8a58085174876e800830186a08080b853604580600e600039806000f350fe7f"+
		"ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffe03601600081602082378035828234f58015156039578182fd5b8082525050506014600cf31b"+
		"a02222222222222222222222222222222222222222222222222222222222222222a02222222222222222222222222222222222222222222222222222222222222222")))
	expectError(t, o.try(&keyless), "insufficient funds", "tx cost "+new(big.Int).Mul(big.NewInt(100_000), h.Tinybar(networkPrice)).String())
	signer := h.Must(types.Sender(types.HomesteadSigner{}, &keyless))(t)
	o.SetBalance(signer, tinybarPerHbar)
	o.accountID(signer)
	had = o.PayerBalance()
	expectEqual(t, "the deployer", o.land(&keyless).ContractAddress, common.HexToAddress("0x4e59b44847b379578588920cA78FbF26c0B4956C"))
	expectEqual(t, "what the payer paid for it", had-o.PayerBalance(), 0)
}

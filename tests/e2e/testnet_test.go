package e2e

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/crypto"

	"github.com/dispatcher/dispatcher/client"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// TestABurstOnTestnet spends test hbar on Hedera's public testnet, so it runs only when it is given an account.
func TestABurstOnTestnet(t *testing.T) {
	const testnet, burst = 296, 20
	account, keyText := os.Getenv("TESTNET_ACCOUNT_ID"), os.Getenv("TESTNET_ECDSA_KEY")
	if account == "" || keyText == "" {
		t.Skip("set TESTNET_ACCOUNT_ID and TESTNET_ECDSA_KEY to run a burst on Hedera's testnet")
	}
	key, err := crypto.HexToECDSA(strings.TrimPrefix(keyText, "0x"))
	if err != nil {
		t.Fatal("TESTNET_ECDSA_KEY is not 64 hex digits")
	}
	d := h.Configure(t, h.ChainSetup{ID: testnet, Settings: fmt.Sprintf(
		"kind = \"hedera\"\nnetwork = \"testnet\"\nmirror_url = %q\npayer_id = %q\npayer_key = \"env:TESTNET_ECDSA_KEY\"\npayer_key_format = \"HEX_ECDSA\"",
		cmp.Or(os.Getenv("TESTNET_MIRROR_URL"), "https://testnet.mirrornode.hedera.com"), account)})
	d.Keys[0] = key
	sender, to := d.Start().Sender(), h.NewAddress()
	gate := h.Dial(t, d.URL())
	first := gate.Nonce(h.Address(key))

	// The first payment makes the recipient's account, which has a far lower throttle.
	submit(t, sender, payment("account", to, 1e10))
	await(t, sender, "account", client.StateSucceeded)
	for i := range burst {
		submit(t, sender, payment(fmt.Sprint(i), to, 1e10))
	}
	for i := range burst {
		await(t, sender, fmt.Sprint(i), client.StateSucceeded)
	}
	h.Eventually(t, "the mirror shows every payment", func() bool { return gate.Balance(to).Cmp(h.Tinybar(burst+1)) >= 0 })
	gate.Expect(h.Address(key), first+burst+1, to, (burst+1)*1e10)
}

package e2e

import (
	"crypto/ed25519"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
	"github.com/dispatcher/dispatcher/internal/devnet/hedera"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

func TestOperationsOnHedera(t *testing.T) {
	o := startHedera(t, quick)
	sender := o.d.Sender()
	refusing, announcing := deploy(t, sender, "refuser", refuser), deploy(t, sender, "announcer", announcer)
	_, err := sender.Submit(patient(t), payment("bad", refusing, 0))
	expectCode(t, err, client.WouldRevert, "execution reverted: no")
	forced := payment("forced", refusing, 0)
	forced.Gas = 100_000
	submit(t, sender, forced)
	await(t, sender, "forced", client.StateReverted)

	before := o.Balance(h.Sender)
	submit(t, sender, client.SubmitRequest{ID: "log", To: new(client.Address(announcing)), Data: []byte("hello")})
	receipt := await(t, sender, "log", client.StateSucceeded).Receipt
	expectEqual(t, "the fee", receipt.Fee.String(), h.Tinybar(before-o.Balance(h.Sender)).String())
	if len(receipt.Logs) != 1 || string(receipt.Logs[0].Data) != "hello" || common.Address(receipt.Logs[0].Address) != announcing {
		t.Fatalf("logs are %+v", receipt.Logs)
	}
	// Estimation must cover the making of the recipient's account.
	stranger := h.NewAddress()
	submit(t, sender, payment("new account", stranger, 5e10))
	await(t, sender, "new account", client.StateSucceeded)
	o.Await(h.Sender, 5, stranger, 5)
}

func TestABurstLandsThroughAThrottleAndCrashes(t *testing.T) {
	const payments = 120
	throttled := quick
	throttled.Throttle, throttled.Burst = 40, 10
	o := startHedera(t, throttled)
	sender := o.d.Sender()
	o.DropNextAnswer()
	for i := range payments {
		submit(t, sender, o.pay(fmt.Sprint(i)))
	}
	for _, admitted := range []int{30, 70} {
		o.awaitAdmitted(admitted)
		o.d.Crash()
	}
	await(t, sender, fmt.Sprint(payments-1), client.StateSucceeded)
	o.Await(h.Sender, payments, o.to, payments)
	stats := o.Stats()
	if stats.Calls == stats.Accepted || stats.Accepted != payments {
		t.Fatalf("want refusals, and one envelope for each payment: %+v", stats)
	}
}

func TestSendersSpreadOverNodesAndLeaveOneThatFails(t *testing.T) {
	several := quick
	several.Nodes = 3
	o := prepareHedera(t, several)
	o.start(poolOn).PauseConsensus()
	for nonce := range uint64(2) {
		for i := range 3 {
			h.Check(t, o.try(o.signed(devnet.Key(i), nonce, 1)))
		}
	}
	o.awaitAdmitted(6)
	expectEqual(t, "envelopes by node", fmt.Sprint(o.Stats().AcceptedByNode), "map[0.0.3:2 0.0.4:2 0.0.5:2]")

	o.SetNodeDown("0.0.4", true)
	for i := range 3 {
		h.Check(t, o.try(o.signed(devnet.Key(i), 2, 1)))
	}
	o.ResumeConsensus()
	o.awaitEmptyPool()
	o.Await(wallet, 3, o.to, 9)
	expectEqual(t, "WRONG_NONCE", o.WrongNonces(), 0)
}

func TestAPublicNetworkNeedsNoNodeListAndPinsCertificates(t *testing.T) {
	t.Parallel()
	secured := quick
	secured.ChainID, secured.TLS, secured.Nodes = 296, true, 2
	// A public network takes no well-known key.
	public, private, err := ed25519.GenerateKey(nil)
	h.Check(t, err)
	secured.PayerEd25519 = public
	network, impostor := h.Hedera(t, secured), h.Hedera(t, secured)
	key := h.Must(crypto.GenerateKey())(t)
	network.SetBalance(h.Address(key), 1e10)
	configure := func(settings ...string) *h.Dispatcher {
		setup := h.HederaSetup(296, settings...)
		setup.Settings = strings.Replace(setup.Settings, "HEX_ECDSA", "HEX_ED25519", 1)
		d := h.Configure(t, setup)
		d.Keys[0], d.Env = key, []string{fmt.Sprintf("PAYER_KEY=%x", private.Seed())}
		return d
	}
	mirrorURL := fmt.Sprintf("mirror_url = %q\ntls = true", network.MirrorURL())
	sender, to := configure(`network = "testnet"`, mirrorURL).Start().Sender(), h.NewAddress()
	h.Eventually(t, "the mirror shows the funds", func() bool {
		_, err := sender.Submit(patient(t), payment("pay", to, 1e10))
		return err == nil
	})
	network.Await(h.Address(key), 1, to, 1)

	for address, account := range impostor.Nodes() {
		wrong := configure(fmt.Sprintf("nodes = { %q = %q }", address, account), mirrorURL)
		expectExit(t, wrong.Spawn("check"), 1, "is not the one in the address book")
	}
}

// relay runs a command in a folder whose .env holds the relay's settings.
func relay(t *testing.T, network h.Network, command, dotEnv string, env ...string) *h.Process {
	t.Helper()
	folder := t.TempDir()
	settings := fmt.Sprintf("\uFEFF# the relay's own file\r\nHEDERA_NETWORK=%s\r\nMIRROR_NODE_URL=\"%s\"\r\nCHAIN_ID=0x12a\r\nOPERATOR_ID_MAIN=0.0.2\r\n"+
		"OPERATOR_KEY_MAIN=%s\r\nOPERATOR_KEY_FORMAT=HEX_ECDSA\r\n%s", h.Must(json.Marshal(network.Nodes()))(t), network.MirrorURL(), h.KeyText(devnet.Key(0)), dotEnv)
	h.Check(t, os.WriteFile(filepath.Join(folder, ".env"), []byte(settings), 0o600))
	cmd := h.Command(t, command)
	cmd.Dir, cmd.Env = folder, append(cmd.Env, append(env, "DISPATCHER_ADMIN_LISTEN=127.0.0.1:0")...)
	return h.Spawn(t, cmd)
}

func TestServeRunsFromTheRelaysSettings(t *testing.T) {
	seed := make([]byte, ed25519.SeedSize)
	seed[0] = 7
	config := quick
	config.PayerEd25519 = ed25519.NewKeyFromSeed(seed).Public().(ed25519.PublicKey)
	o := prepareHedera(t, config)
	host, port, _ := strings.Cut(o.d.RPC, ":")
	serve := relay(t, o.Network, "serve", "ENABLE_TX_POOL=true\r\nSERVER_HOST="+host+"\r\nSERVER_PORT=1\r\nUSE_ASYNC_TX_PROCESSING=true",
		"SERVER_PORT="+port, "CACHE_MAX=5", "OPERATOR_KEY_FORMAT=DER", fmt.Sprintf("OPERATOR_KEY_MAIN=302e020100300506032b657004220420%x", seed))
	o.gate = h.Dial(t, "http://"+o.d.RPC)
	o.PauseMirror()
	o.send(0)
	o.Await(wallet, 1, o.to, 1)
	o.expectCounts(0, 1)
	expectWords(t, serve.Output(), "not honoured", "CACHE_MAX", "USE_ASYNC_TX_PROCESSING")
}

func TestAWrongPayerOrMirrorIsNamed(t *testing.T) {
	t.Parallel()
	network := h.Hedera(t, quick)
	misnamed := fmt.Sprintf(`HEDERA_NETWORK={%q:"0.0.4"}`, slices.Collect(maps.Keys(network.Nodes()))[0])
	for setting, words := range map[string]string{
		misnamed:                          "is not 0.0.4",
		"OPERATOR_KEY_FORMAT=DER":         "OPERATOR_KEY_MAIN: the key is 32 bare bytes, not DER",
		"OPERATOR_KEY_FORMAT=HEX_ED25519": "the key is not that of 0.0.2, which has an ECDSA_SECP256K1 key",
		"OPERATOR_ID_MAIN=0.0.777777":     "has no account 0.0.777777",
		"OPERATOR_ID_MAIN=2":              "OPERATOR_ID_MAIN: expected an account id",
		"CHAIN_ID=0x12b":                  "serves chain 298, not 299",
		"CHAIN_ID=0x128":                  "has a well-known test key, and chain 296 is public",
		"HBAR_RATE_LIMIT_TINYBAR=1e9":     "HBAR_RATE_LIMIT_TINYBAR: must be a whole number",
		"HEDERA_NETWORK=testnet":          "CHAIN_ID: testnet has the chain id 296, not 298",
	} {
		for _, command := range []string{"check", "serve"} {
			output := expectExit(t, relay(t, network, command, "SERVER_PORT=0", setting), 1, words)
			expectEqual(t, "whether the key shows", strings.Contains(output, h.KeyText(devnet.Key(0))[2:]), false)
		}
	}
	expectExit(t, relay(t, network, "check", "READ_ONLY true"), 0, "the payer 0.0.2 has", "node 0.0.3 answers", "not NAME=value", "[8]")

	empty := h.Hedera(t, hedera.Config{BlockTime: quick.BlockTime})
	empty.SetPayerBalance(0)
	h.Eventually(t, "check names the empty payer", func() bool {
		check := relay(t, empty, "check", "")
		return check.Wait() == 1 && strings.Contains(check.Output(), "the payer 0.0.2 has 0 hbar: fund it")
	})
	serve := relay(t, empty, "serve", "SERVER_PORT=0")
	h.Eventually(t, "serve is ready", func() bool { return strings.Contains(serve.Output(), "msg=ready") })
	expectWords(t, serve.Output(), "the payer 0.0.2 has 0 hbar: fund it")
}

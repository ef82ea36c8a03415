package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"fmt"
	"math/big"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/core/types"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
	"github.com/dispatcher/dispatcher/internal/devnet/hedera"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// randomKMS never gives the same signature twice.
func randomKMS(t *testing.T) *h.KMS {
	service := h.NewKMS(t, h.AWS, senderKey)
	service.Latency = 5 * time.Millisecond
	return service
}

func awaitSignerSays(t *testing.T, sender client.Sender, words string) {
	t.Helper()
	h.Eventually(t, "the signer's fault has "+words, func() bool {
		return strings.Contains(*awaitBlocked(t, sender, "signer").BlockedDetail, words)
	})
}

func TestAKeyInAKMSPaysAndShowsNoCredential(t *testing.T) {
	t.Parallel()
	for cloud, disabled := range map[h.Cloud]string{h.AWS: "DisabledException: arn:aws:kms", h.GCP: "current state is: DISABLED"} {
		t.Run(string(cloud), func(t *testing.T) {
			t.Parallel()
			const burst = 60
			s, chain, service, to := newLeakScan(t), h.Geth(t, fastBlocks), h.NewKMS(t, cloud, senderKey), h.NewAddress()
			service.Secret, service.Token = s.mark("the cloud's secret"), s.mark("the cloud's token")
			service.Latency, service.ThrottleEvery = 20*time.Millisecond, 7
			d := h.Configure(t, h.On(chain)).WithKMS(service)
			d.Keys = append(d.Keys, remoteKey)
			w := s.watch(d)
			command := h.Command(t, "keys", "address", service.KeyName(), "--endpoint", service.URL)
			command.Env = append(command.Env, service.Env()...)
			expectEqual(t, "the output", expectExit(t, h.Spawn(t, command), 0), h.Sender.Hex()+"\n")

			service.SetKey(walletKey)
			w.check(1, "FAIL  sender "+h.Sender.Hex(), "address is "+wallet.Hex()+", and the configuration has "+h.Sender.Hex())
			service.SetKey(h.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(t))
			w.check(1, "not on the curve secp256k1", "the configuration has "+h.Sender.Hex())
			service.SetKey(senderKey)
			service.SetFault(h.Login)
			w.check(1, "FAIL  sender "+h.Sender.Hex())

			service.SetFault(h.Disabled)
			sender := w.start().d.Sender()
			for i := range burst {
				submit(t, sender, payment(fmt.Sprint("pay-", i), to, 1))
			}
			awaitSignerSays(t, sender, disabled)
			submit(t, remoteSender(d), payment("other", h.NewAddress(), 1))
			await(t, remoteSender(d), "other", client.StateSucceeded)
			service.SetFault(h.Echoing)
			awaitSignerSays(t, sender, "***")
			w.look(h.Sender, "pay-0")
			expectEqual(t, "attempts stored", len(get(t, sender, "pay-0").Attempts), 0)

			service.SetFault("")
			await(t, sender, fmt.Sprint("pay-", burst-1), client.StateSucceeded)
			chain.Expect(h.Sender, burst, to, burst)
			expectEqual(t, "whether several were signed at once", service.MostAtOnce() > 1, true)
			// A throttled call is made again at once. Had it ended a batch, the signatures behind it would have been asked for anew.
			expectEqual(t, "signatures made", service.Calls()-service.Calls()/service.ThrottleEvery, burst)

			// By now the key is open, so it is the signature that is refused.
			service.SetFault(h.Echoing)
			submit(t, sender, payment("last", to, 1))
			awaitSignerSays(t, sender, "***")
			w.look(h.Sender, "last")
			service.URL += "/"
			expectWords(t, w.show("the log", d.Reload()), "changed sender "+h.Sender.Hex())
			w.finish("other")
			w.stop()
		})
	}
}

func TestHederasPayerSignsInAKMS(t *testing.T) {
	t.Parallel()
	network, service, to := h.Hedera(t, hedera.Config{}), h.NewKMS(t, h.GCP, devnet.Key(0)), h.NewAddress()
	payer := func(key *ecdsa.PrivateKey) h.ChainSetup {
		setup := network.Setup("payer_" + service.Setting(key))
		setup.Settings = regexp.MustCompile(`(?m)^payer_key.*$`).ReplaceAllString(setup.Settings, "")
		return setup
	}
	d := h.Configure(t, payer(remoteKey))
	d.Env = service.Env()
	expectExit(t, d.Spawn("check"), 1, "wrong payer", h.Address(remoteKey).Hex(), devnet.Address(0).Hex())

	d.Chains[0] = payer(devnet.Key(0))
	service.SetFault(h.Disabled)
	sender := d.Start().Sender()
	submit(t, sender, payment("pay", to, h.Tinybar(5).Int64()))
	awaitSignerSays(t, sender, "DISABLED")

	// These would use up the wallet's budget if they were billed, and the last would fail.
	raw := h.Must(types.MustSignNewTx(devnet.Key(1), types.LatestSignerForChainID(big.NewInt(hedera.ChainID)), &types.DynamicFeeTx{
		To: new(h.NewAddress()), Value: h.Tinybar(1), Gas: 1_000_000, GasFeeCap: h.Tinybar(500),
	}).MarshalBinary())(t)
	send := func() string { return post(t, d.URL(), rpcBody("eth_sendRawTransaction", fmt.Sprintf(`"%#x"`, raw))) }
	for range 10 {
		if reply := send(); !strings.Contains(reply, "not sent: the payer's key did not sign") || strings.Contains(reply, "projects/") {
			t.Fatal("the wallet is told", reply)
		}
	}
	service.SetFault("")
	network.Await(h.Sender, 1, to, 5)
	expectWords(t, send(), `"result"`)
}

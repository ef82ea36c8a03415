package e2e

import (
	"context"
	"crypto/ecdsa"
	"fmt"
	"math/big"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/signer/core/apitypes"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

var remoteKey = devnet.Key(12)

func newSigner(t *testing.T) *h.Signer {
	cert, key := selfSigned(t)
	return h.NewSigner(t, remoteKey, cert, key)
}

func remoteSender(d *h.Dispatcher) client.Sender {
	return d.Connect().Sender(d.Chains[0].ID, client.Address(h.Address(remoteKey)))
}

func hang(ctx context.Context, _ *apitypes.SendTxArgs) (*ecdsa.PrivateKey, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestARemoteSignerPaysAndDeploys(t *testing.T) {
	t.Parallel()
	for method, fees := range map[string]string{"eth_signTransaction": "auto", "account_signTransaction": "legacy"} {
		chain, signer, to := h.Geth(t, fastBlocks), newSigner(t), h.NewAddress()
		d := h.Configure(t, h.On(chain, fmt.Sprintf("fees = %q", fees))).With(signer.Table(chain.ID, fmt.Sprintf("method = %q", method)))
		expectExit(t, d.Spawn("check"), 0, h.Address(remoteKey).Hex()+": signs for chain 1337")
		sender := remoteSender(d.Start())
		submit(t, sender, payment("pay", to, 1))
		deploy(t, sender, "deploy", announcer)
		chain.Expect(h.Address(remoteKey), 2, to, 1)

		certificate := regexp.MustCompile(`(?m)^(cert|key) = .*$`)
		d.Tables = certificate.ReplaceAllString(d.Tables, "")
		expectExit(t, d.Spawn("check"), 1, "FAIL  sender "+h.Address(remoteKey).Hex())
	}
}

func TestWhatASignerChangesIsNeverBroadcast(t *testing.T) {
	t.Parallel()
	chain, signer, to := h.Geth(t, fastBlocks), newSigner(t), h.NewAddress()
	proxy := h.NewProxy(t, chain)
	var current atomic.Value
	changes := map[string]func(*apitypes.SendTxArgs){
		"recipient":         func(r *apitypes.SendTxArgs) { r.To = new(common.NewMixedcaseAddress(wallet)) },
		"value":             func(r *apitypes.SendTxArgs) { r.Value = hexutil.Big(*big.NewInt(2)) },
		"nonce":             func(r *apitypes.SendTxArgs) { r.Nonce++ },
		"chain":             func(r *apitypes.SendTxArgs) { r.ChainID = (*hexutil.Big)(big.NewInt(1)) },
		"data, gas or fees": func(r *apitypes.SendTxArgs) { r.MaxFeePerGas = (*hexutil.Big)(gwei(9000)) },
		"type": func(r *apitypes.SendTxArgs) {
			r.GasPrice, r.MaxFeePerGas, r.MaxPriorityFeePerGas = r.MaxFeePerGas, nil, nil
		},
		"key": func(*apitypes.SendTxArgs) {},
	}
	current.Store("value")
	signer.SetFault(func(_ context.Context, request *apitypes.SendTxArgs) (*ecdsa.PrivateKey, error) {
		name := current.Load().(string)
		if changes[name](request); name == "key" {
			return walletKey, nil
		}
		return nil, nil
	})
	sender := remoteSender(h.Configure(t, h.On(chain).Through(proxy)).With(signer.Table(chain.ID, "")).Start())
	submit(t, sender, payment("pay", to, 1))
	for name := range changes {
		current.Store(name)
		h.Eventually(t, "another "+name+" is named", func() bool {
			return strings.Contains(*awaitBlocked(t, sender, "signer").BlockedDetail, "another "+name+" than")
		})
	}
	expectEqual(t, "broadcasts", proxy.Calls("eth_sendRawTransaction"), 0)
	expectEqual(t, "attempts stored", len(get(t, sender, "pay").Attempts), 0)
	signer.SetFault(nil)
	await(t, sender, "pay", client.StateSucceeded)
	chain.Expect(h.Address(remoteKey), 1, to, 1)
}

// bringTheSignerBack follows the runbook. The other sender, on the same shard, goes on meanwhile.
func bringTheSignerBack(t *testing.T) {
	i, signer := prepareIncident(t), newSigner(t)
	i.d.With(signer.Table(i.chain.ID, `timeout = "300ms"`)).With("[storage]\nshards = 1").Start()
	signer.SetFault(hang)
	remote := []string{"--from", h.Address(remoteKey).Hex()}
	i.pay("stuck", remote...)
	i.awaitStatus(`id stuck +signer: the signer at 127.0.0.1:\d+: no answer within 300ms`)
	expectExit(t, i.d.Spawn("check"), 1, "FAIL  sender "+remote[1], "no answer")
	i.pay("other", "--from", h.Sender.Hex())
	mineUntil(t, i.chain, i.d.Sender(), "other", client.StateSucceeded)

	i.d.Crash()
	signer.SetFault(nil)
	mineUntil(t, i.chain, remoteSender(i.d), "stuck", client.StateSucceeded)
	i.awaitStatus(remote[1] + `.* 0 +- +- +-\n`)
	i.chain.Expect(h.Address(remoteKey), 1, i.to, 2)
}

func TestAKeystoreIsMadeListedAndUsed(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, fastBlocks), h.NewAddress()
	d := h.Configure(t, h.On(chain))
	keys := func(args ...string) *h.Process {
		cmd := h.Command(t, append([]string{"keys"}, args...)...)
		cmd.Dir = d.Folder
		return h.Spawn(t, cmd)
	}
	d.Secret("plain", "\uFEFF"+h.KeyText(remoteKey)+"\r\n")
	password := d.Secret("password", "correct horse\r\n")
	expectExit(t, keys("new"), 1, "no terminal", "--password-file")
	if output := expectExit(t, keys("import", h.KeyText(remoteKey), "--password-file", "password"), 1, "cannot be read"); strings.Contains(output, h.KeyText(remoteKey)) {
		t.Fatal("the error repeats the key")
	}
	file := filepath.Join("keys", h.Address(remoteKey).Hex()+".json")
	expectExit(t, keys("import", "plain", "--password-file", "password"), 0, file)
	expectExit(t, keys("list"), 0, h.Address(remoteKey).Hex()+"  "+file)
	expectEqual(t, "the file's mode", h.Must(os.Stat(filepath.Join(d.Folder, file)))(t).Mode().Perm(), 0o600)
	opened := h.Spawn(t, exec.CommandContext(t.Context(), h.Foundry(t, "cast"), "wallet", "address", "--keystore", filepath.Join(d.Folder, file), "--password", "correct horse"))
	expectExit(t, opened, 0, h.Address(remoteKey).Hex())

	sender := remoteSender(d.With(fmt.Sprintf("[[senders]]\nkeystore = %q\npassword = %q\nchains = [1337]", file, password)).Start())
	submit(t, sender, payment("pay", to, 1))
	await(t, sender, "pay", client.StateSucceeded)
	chain.Expect(h.Address(remoteKey), 1, to, 1)
}

package e2e

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/devnet"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// Each library sends this many payments of one wei with its own key, and as many through eth_sendTransaction.
const paymentsEachWay = 3

// endpoint is a dispatcher as a wallet sees it, and the chain behind it.
type endpoint struct {
	chain      *h.Chain
	url, token string
}

func TestRealWalletsWorkUnmodified(t *testing.T) {
	t.Parallel()
	served := func(t *testing.T, chain *h.Chain, pool bool) endpoint {
		return endpoint{chain, h.Configure(t, h.On(chain)).With(fmt.Sprint("[pool]\nenabled = ", pool)).Start().URL(), h.Token}
	}
	for name, start := range map[string]func(*testing.T) endpoint{
		"dev": func(t *testing.T) endpoint {
			d := startDev(t)
			return endpoint{d.chain, "http://" + d.rpc, "dev"}
		},
		"geth with the pool off":  func(t *testing.T) endpoint { return served(t, h.Geth(t, fastBlocks), false) },
		"anvil":                   func(t *testing.T) endpoint { return served(t, h.Anvil(t), true) },
		"anvil with the pool off": func(t *testing.T) endpoint { return served(t, h.Anvil(t), false) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			clients := h.Clients(t)
			e := start(t)
			for i, library := range []string{"ethers", "viem", "cast"} {
				key, to := h.KeyText(devnet.Key(i)), h.NewAddress()
				if library == "cast" {
					e.sendWithCast(t, key, to)
				} else {
					cmd := exec.CommandContext(t.Context(), "node", library+".mjs", e.url, e.token, key, h.Sender.Hex(), to.Hex(), fmt.Sprint(paymentsEachWay))
					cmd.Dir = clients
					expectExit(t, h.Spawn(t, cmd), 0)
				}
				e.chain.Expect(devnet.Address(i), paymentsEachWay, to, 2*paymentsEachWay)
				expectEqual(t, "the sender's nonce", e.chain.Nonce(h.Sender), uint64(i+1)*paymentsEachWay)
			}
		})
	}
}

func (e endpoint) sendWithCast(t *testing.T, key string, to common.Address) {
	send := func(url string, args ...string) *h.Process {
		args = append([]string{"send", to.Hex(), "--value", "1", "--rpc-url", url}, args...)
		return h.Spawn(t, exec.CommandContext(t.Context(), h.Foundry(t, "cast"), args...))
	}
	withToken := strings.Replace(e.url, "://", "://caller:"+e.token+"@", 1)
	for range paymentsEachWay {
		expectExit(t, send(e.url, "--private-key", key), 0, "1 (success)")
		expectExit(t, send(withToken, "--unlocked", "--from", h.Sender.Hex()), 0, "1 (success)")
	}
	expectExit(t, send(e.url, "--private-key", key, "--nonce", "0", "--gas-limit", "30000"), 1, "nonce too low")
	expectExit(t, send(withToken, "--unlocked", "--from", h.Sender.Hex(), "--nonce", "0", "--gas-limit", "30000"), 1, "nonce too low")
}

package bench

import (
	"context"
	"crypto/ecdsa"
	"fmt"
	"io"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// payer sends transfers of one wei from one key, through providers of its own.
type payer interface {
	// begin starts that many at once. The function that it returns waits, and gives the time to the last receipt.
	begin(count int) (wait func() time.Duration)
	// check holds all that it has sent against the chain.
	check()
}

// ledger is what the chain must show of a payer.
type ledger struct {
	b     *testing.B
	chain *h.Chain
	key   *ecdsa.PrivateKey
	to    common.Address
	sent  int
}

func (l *ledger) check() { checkLanded(l.b, l.chain, []*ecdsa.PrivateKey{l.key}, l.to, l.sent) }

// dispatcherPayer runs on default settings.
type dispatcherPayer struct {
	ledger
	sender client.Sender
	// gas is 0 to have each transfer estimated.
	gas uint64
}

func startDispatcherPayer(b *testing.B, chain *h.Chain, providers ...*h.Hosted) *dispatcherPayer {
	setup := h.OnDefaults(chain.ID)
	for _, provider := range providers {
		setup.URLs = append(setup.URLs, provider.URL)
	}
	d := h.Start(b, setup)
	p := &dispatcherPayer{ledger: ledger{b: b, chain: chain, key: d.Keys[0], to: h.NewAddress()}, sender: d.Sender()}
	h.Eventually(b, "the sender has read its account", func() bool { return h.Must(p.sender.Status(b.Context()))(b).Balance != nil })
	return p
}

func (p *dispatcherPayer) begin(count int) func() time.Duration {
	first, start, done := p.sent, time.Now(), make(chan error, 1)
	p.sent += count
	var took time.Duration
	go func() {
		ctx, cancel := context.WithTimeout(p.b.Context(), runTimeout)
		defer cancel()
		err := concurrently(ctx, count, count, func(ctx context.Context, i int) error { return p.include(ctx, first+i) })
		took = time.Since(start)
		done <- err
	}()
	return func() time.Duration {
		h.Check(p.b, <-done)
		return took
	}
}

// include submits again when a wait times out, which the id makes harmless.
func (p *dispatcherPayer) include(ctx context.Context, id int) error {
	request := transfer(id, p.to)
	request.Gas, request.Wait = p.gas, client.WaitIncluded
	for {
		operation, err := p.sender.Submit(ctx, request)
		if err != nil || operation.Receipt != nil {
			return err
		}
		if operation.Final {
			return fmt.Errorf("%s is %s", operation.ID, operation.State)
		}
	}
}

type viemPayer struct {
	ledger
	process *h.Process
	orders  io.Writer
	lines   int
}

func startViemPayer(b *testing.B, chain *h.Chain, provider *h.Hosted) *viemPayer {
	p := &viemPayer{ledger: ledger{b: b, chain: chain, key: devnet.Key(0), to: h.NewAddress()}}
	cmd := exec.CommandContext(b.Context(), "node", "timed.mjs", provider.URL, p.to.Hex(), h.KeyText(p.key))
	cmd.Dir, p.orders = h.Clients(b), h.Must(cmd.StdinPipe())(b)
	p.process = h.Spawn(b, cmd)
	p.nextLine()
	return p
}

func (p *viemPayer) nextLine() string {
	h.Eventually(p.b, "viem answers", func() bool {
		if p.process.Exited() {
			p.b.Fatal("viem failed")
		}
		return strings.Count(p.process.Output(), "\n") > p.lines
	})
	p.lines++
	return strings.Split(p.process.Output(), "\n")[p.lines-1]
}

func (p *viemPayer) begin(count int) func() time.Duration {
	p.sent += count
	h.Must(fmt.Fprintln(p.orders, count))(p.b)
	return func() time.Duration {
		return time.Duration(h.Must(strconv.ParseFloat(p.nextLine(), 64))(p.b) * float64(time.Second))
	}
}

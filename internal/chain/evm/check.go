package evm

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/dispatcher/dispatcher/internal/chain"
	"github.com/dispatcher/dispatcher/internal/chain/evm/link"
	"github.com/dispatcher/dispatcher/sender"
)

const (
	// trialCalls is the size of the burst that a trial makes, and trialTime how long it waits for them: longer than one request may take, whose error says more.
	trialCalls = 100
	trialTime  = 12 * time.Second
)

// eachProvider runs the checks of all providers at once.
func (c *Chain) eachProvider(check func(*provider) []chain.Probe) (probes []chain.Probe) {
	var checking sync.WaitGroup
	found := make([][]chain.Probe, len(c.providers))
	for i, p := range c.providers {
		checking.Go(func() { found[i] = check(p) })
	}
	checking.Wait()
	for _, some := range found {
		probes = append(probes, some...)
	}
	return probes
}

// Probe checks the identity of every provider, and that it can tell which blocks are final.
func (c *Chain) Probe(ctx context.Context) []chain.Probe {
	return c.eachProvider(func(p *provider) []chain.Probe {
		var head *block
		err := c.identify(ctx, p)
		if err == nil {
			head, err = latestBlock(ctx, p)
		}
		if err == nil && c.config.FinalityTag != "" {
			_, err = c.readTag(ctx, p, 0)
		}
		if err != nil {
			return []chain.Probe{{Err: err}}
		}
		return []chain.Probe{{Finding: fmt.Sprintf("%s is at block %d", p.Host, head.Number)}}
	})
}

// Trial follows Probe. It tries every method that we need, a batch and a burst, on each provider that passed,
// and returns what a sender would be told of the chain. It costs each provider about 120 calls, and the repeats of those that it refuses.
func (c *Chain) Trial(ctx context.Context) ([]chain.Probe, sender.Head) {
	var measured sync.Once
	head := sender.Head{Learned: c.learned(c.profile.BlockTime)}
	probes := c.eachProvider(func(p *provider) []chain.Probe {
		if !p.isIdentified() {
			return nil
		}
		seen, err := c.measure(ctx, p)
		if err == nil {
			measured.Do(func() { head = seen })
		}
		methods, missing := tryMethods(ctx, p)
		return []chain.Probe{{Finding: methods, Err: errors.Join(err, missing)}, c.tryBurst(ctx, p)}
	})
	return probes, head
}

// ProbeCount follows Probe. It returns the highest pending count that a provider which passed has for the address.
func (c *Chain) ProbeCount(ctx context.Context, address common.Address) (highest uint64, err error) {
	answered := false
	err = errors.New("no provider has passed its checks")
	for _, p := range c.providers {
		var count hexutil.Uint64
		if !p.isIdentified() {
			continue
		}
		if err = p.One(ctx, link.Read, link.NewCall(&count, "eth_getTransactionCount", address, "pending")); err == nil {
			highest, answered = max(highest, uint64(count)), true
		}
	}
	if answered {
		return highest, nil
	}
	return 0, err
}

// measure reads a head as the watcher's first read does.
func (c *Chain) measure(ctx context.Context, p *provider) (sender.Head, error) {
	latest, err := latestBlock(ctx, p)
	if err != nil {
		return sender.Head{}, err
	}
	reader := &headReader{watcher: &watcher{Chain: c}, cadence: cadence{blockTime: c.profile.BlockTime}}
	parent := reader.measureFrom(ctx, p, latest)
	reader.cadence.measure(stampOf(latest))
	c.traits.noteHead(latest)
	if err := reader.prices.update(ctx, c, p, latest, true, nil); err != nil {
		return sender.Head{}, err
	}
	if parent != nil && parent.Hash != latest.ParentHash {
		if again := c.readPair(ctx, p, uint64(parent.Number)); errors.Is(again, errUnlinked) {
			err = again
		}
	}
	return sender.Head{Up: true, Market: reader.prices.market, Learned: c.learned(reader.cadence.blockTime)}, err
}

// tryMethods asks about nothing, so any answer but a refusal of the method itself will do.
func tryMethods(ctx context.Context, p *provider) (finding string, err error) {
	nobody, nothing := common.Address{}, common.Hash{}
	transfer := struct {
		To common.Address `json:"to"`
	}{nobody}
	ask := func(method string, args ...any) link.Call { return link.NewCall(new(json.RawMessage), method, args...) }
	calls := []link.Call{
		ask(getBlockReceipts, nothing), ask("eth_getTransactionCount", nobody, "pending"), ask("eth_getBalance", nobody, "latest"),
		ask("eth_estimateGas", transfer), ask(getReceipt, nothing), ask(sendRaw, hexutil.Bytes{}),
	}
	_ = p.Do(ctx, link.Read, calls) // each call has its error
	for _, call := range calls[1:] {
		if call.Err != nil && !link.Is(call.Err, link.Refusal) {
			err = errors.Join(err, p.cannot(call.Method, call.Err))
		}
	}
	if finding = p.Host + " serves every method that is needed"; link.Is(calls[0].Err, link.NoMethod) {
		finding += ", and with no eth_getBlockReceipts each receipt takes a call"
	}
	return finding, err
}

func (c *Chain) tryBurst(ctx context.Context, p *provider) chain.Probe {
	ctx, cancel := context.WithTimeout(ctx, trialTime)
	defer cancel()
	calls := make([]link.Call, trialCalls)
	for i := range calls {
		calls[i] = link.NewCall(new(json.RawMessage), "eth_getTransactionCount", common.Address{byte(i)}, "latest")
	}
	began := time.Now()
	err := p.Do(ctx, link.Read, calls)
	answered := 0
	for _, call := range calls {
		if call.Err == nil {
			answered++
		}
	}
	limits := p.Limits()
	batches, rate := fmt.Sprint("batches of ", limits.Batch), "no rate limit was met"
	switch {
	case c.config.CallsPerSecond > 0:
		rate = fmt.Sprintf("calls_per_second is %d", c.config.CallsPerSecond)
	case limits.CallsPerSecond > 0:
		rate = "it limits the rate, which is learned"
	case err != nil:
		rate = "the others failed"
	}
	if limits.Session > 0 {
		batches = "a WebSocket"
	} else if limits.Width < limits.Batch {
		batches = fmt.Sprint("batches of up to ", limits.Batch)
	}
	probe := chain.Probe{Finding: fmt.Sprintf("%s answered %d calls of a burst of %d in %s, through %s; %s",
		p.Host, answered, trialCalls, time.Since(began).Round(10*time.Millisecond), batches, rate)}
	if answered == 0 && !link.Is(err, link.Busy) {
		probe.Err = p.cannot("eth_getTransactionCount", err)
	} else if err != nil {
		probe.Finding += " (" + err.Error() + ")"
	}
	return probe
}

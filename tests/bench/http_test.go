package bench

import (
	"context"
	"fmt"
	"net/http"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/dispatcher/dispatcher/client"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// BenchmarkHTTP gives both entrances the same work, in turns, so that a change in the machine's load meets both.
func BenchmarkHTTP(b *testing.B) {
	results := map[string][]result{}
	for i := range *runs {
		for _, entrance := range []string{"nats", "http"} {
			b.Run(fmt.Sprintf("%s/run=%d", entrance, i+1), func(b *testing.B) {
				chain := finalizingGeth(b)
				d := startSingle(b, chain, nil, clusterSenders)
				if entrance == "nats" {
					results[entrance] = append(results[entrance], measure(b, chain, d).report(b))
				} else {
					results[entrance] = append(results[entrance], measureHTTP(b, chain, d).report(b))
				}
			})
		}
	}
	if overNATS, overHTTP := results["nats"], results["http"]; len(overNATS) > 0 && len(overHTTP) > 0 {
		printMedians(b.Name()+"/nats", overNATS)
		printMedians(b.Name()+"/http", overHTTP)
		fmt.Printf("%s: HTTP has %.0f%% of NATS's rate, and the target is 80%%\n", b.Name(), 100*median(overHTTP, rate)/median(overNATS, rate))
	}
}

// measureHTTP is measure with both the submits and the events over HTTP.
func measureHTTP(b *testing.B, chain *h.Chain, d *h.Dispatcher) result {
	ctx, cancel := context.WithTimeout(b.Context(), runTimeout)
	defer cancel()
	var paths []string
	for _, key := range d.Keys {
		paths = append(paths, h.SenderPath(chain.ID, h.Address(key)))
	}
	to := h.NewAddress()
	awaitBlock(b, chain)
	r := timed(b, *transfers, []*h.Dispatcher{d}, func() {
		group, running := errgroup.WithContext(ctx)
		group.Go(func() error { return pollOutcomes(running, d.API(), *transfers) })
		group.Go(func() error {
			return concurrently(running, submitters, *transfers, func(ctx context.Context, i int) error {
				_, err := d.API().Submit(ctx, paths[i%len(paths)], transfer(i, to))
				return err
			})
		})
		h.Check(b, group.Wait())
	})
	checkLanded(b, chain, d.Keys, to, *transfers)
	return r
}

func pollOutcomes(ctx context.Context, api h.API, count int) error {
	succeeded := map[string]bool{}
	for cursor := ""; len(succeeded) < count; {
		page, err := h.Ask[client.EventPage](ctx, api, http.MethodGet, "/events?limit=1000&wait_timeout=30s&cursor="+cursor, "")
		if err != nil {
			return err
		}
		for _, event := range page.Events {
			if event.Final && event.State != client.StateSucceeded {
				return fmt.Errorf("%s is %s", event.ID, event.State)
			}
			if event.Final {
				succeeded[event.ID] = true
			}
		}
		cursor = page.Cursor
	}
	return nil
}

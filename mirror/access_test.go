package mirror

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
)

func TestOnlyAPublicMirrorHasABudgetByDefault(t *testing.T) {
	for address, public := range map[string]bool{
		"mainnet-public.mirrornode.hedera.com": true, "https://Testnet.MirrorNode.Hedera.com.:443/api/v1": true,
		"http://127.0.0.1:5551": false, "mirrornode.hedera.com.example": false, "mirror.example/testnet.mirrornode.hedera.com": false,
	} {
		if got := connect(t, Options{URL: address}).budget != nil; got != public {
			t.Errorf("whether %s has a budget is %t", address, got)
		}
	}
	if c := connect(t, Options{URL: "mirror.example", Web3URL: "testnet.mirrornode.hedera.com"}); c.budget != nil || c.web3.budget == nil {
		t.Error("the budget is not the public address's alone")
	}
	if c := connect(t, Options{URL: "mirror.example", Web3URL: "calls.example", RequestsPerSecond: 7}); c.budget == nil || c.web3.budget != c.budget {
		t.Error("a budget that is set does not cover both addresses")
	}
}

func TestARefusalDoesNotRepeatTheAuthHeader(t *testing.T) {
	address := listen(t, func(w http.ResponseWriter, r *http.Request) {
		header := r.Header.Get("Authorization")
		always(http.StatusForbidden, fmt.Sprintf(`{"_status":{"messages":[{"message":%q,"detail":%q}]}}`, header, strings.TrimPrefix(header, "Bearer ")))(w, r)
	})
	err := connect(t, Options{URL: address, AuthHeader: "Bearer s3cret"}).CheckVersion(t.Context())
	if !errors.Is(err, ErrAccessDenied) || !strings.HasSuffix(err.Error(), "HTTP 403: ***: ***") {
		t.Errorf("got %v", err)
	}
}

func TestYieldingRequestsLeaveRoomForOthers(t *testing.T) {
	type mark struct{}
	arrived := make(chan struct{}, maxYielding+1)
	client := connect(t, Options{URL: listen(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "fees") {
			always(http.StatusOK, fees)(w, r)
			return
		}
		arrived <- struct{}{}
		<-r.Context().Done()
	})})
	client.YieldFor(func(ctx context.Context) bool { return ctx.Value(mark{}) != nil })
	ctx, leave := context.WithCancel(context.WithValue(t.Context(), mark{}, true))
	var requests sync.WaitGroup
	for range maxYielding + 1 {
		requests.Go(func() { _ = client.CheckVersion(ctx) })
	}
	for range maxYielding {
		<-arrived
	}
	if _, err := client.GasPrice(t.Context()); err != nil || len(arrived) > 0 {
		t.Errorf("got %v, with %d requests over the limit", err, len(arrived))
	}
	leave()
	requests.Wait()
}

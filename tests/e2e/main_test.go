// Package e2e tests the built binary against real nodes and real clients. The chain is the judge.
package e2e

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/dispatcher/dispatcher/client"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

const fastBlocks = 100 * time.Millisecond

// Creation code for two small contracts.
var (
	// refuser reverts every call with Error("no").
	refuser = hexutil.MustDecode("0x6028600c60003960286000f3" +
		"6308c379a060e01b6000526020600452600260245261" + "6e6f" + "60f01b60445260646000fd" + "0000000000")
	// announcer logs its call data under the topic 7.
	announcer = hexutil.MustDecode("0x600d600c600039600d6000f3" + "36600060003760073660" + "00a100")
)

func TestMain(m *testing.M) {
	if os.Getenv(workerVariable) != "" {
		if err := runWorker(os.Args[1], os.Args[2], common.HexToAddress(os.Args[3])); err != nil {
			fmt.Println(err)
			os.Exit(1)
		}
		return
	}
	m.Run()
}

// patient returns a context that ends only when the test has failed.
func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), h.Patience)
	t.Cleanup(cancel)
	return ctx
}

func payment(id string, to common.Address, wei int64) client.SubmitRequest {
	return client.SubmitRequest{ID: id, To: new(client.Address(to)), Value: client.NewWei(big.NewInt(wei))}
}

func submit(t *testing.T, sender client.Sender, request client.SubmitRequest) client.Operation {
	t.Helper()
	return h.Must(sender.Submit(patient(t), request))(t)
}

func get(t *testing.T, sender client.Sender, id string) client.Operation {
	t.Helper()
	return h.Must(sender.Get(patient(t), client.GetRequest{ID: id}))(t)
}

// await waits for the operation to reach the state.
func await(t *testing.T, sender client.Sender, id string, state client.State) client.Operation {
	t.Helper()
	var operation client.Operation
	h.Eventually(t, id+" is "+string(state), func() bool {
		operation = get(t, sender, id)
		if operation.Final && operation.State != state {
			t.Fatalf("%s is %s, want %s", id, operation.State, state)
		}
		return operation.State == state
	})
	return operation
}

func status(t *testing.T, sender client.Sender) client.Status {
	t.Helper()
	return h.Must(sender.Status(patient(t)))(t)
}

// awaitBlocked waits for the reason, or with "" for the sender to be free.
func awaitBlocked(t *testing.T, sender client.Sender, reason string) client.Status {
	t.Helper()
	var s client.Status
	h.Eventually(t, fmt.Sprintf("blocked is %q", reason), func() bool {
		s = status(t, sender)
		return s.Blocked == nil && reason == "" || s.Blocked != nil && *s.Blocked == reason
	})
	return s
}

func deploy(t *testing.T, sender client.Sender, id string, code []byte) common.Address {
	t.Helper()
	submit(t, sender, client.SubmitRequest{ID: id, Data: code})
	return common.Address(*await(t, sender, id, client.StateSucceeded).Receipt.ContractAddress)
}

func expectCode(t *testing.T, err error, code client.Code, words string) {
	t.Helper()
	if !errors.Is(err, code) {
		t.Fatalf("got %v, want %s", err, code)
	}
	expectWords(t, err.Error(), words)
}

func expectError(t *testing.T, err error, words ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("got no error, want %q", words)
	}
	expectWords(t, err.Error(), words...)
}

func expectWords(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, wanted := range words {
		if !strings.Contains(text, wanted) {
			t.Fatalf("%q is missing from:\n%s", wanted, text)
		}
	}
}

func expectEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %v, want %v", what, got, want)
	}
}

func senderSeries(name string) string {
	return fmt.Sprintf(`dispatcher_%s{chain="1337",sender="%s"}`, name, h.Sender)
}

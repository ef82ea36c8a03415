package rpcgate

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"math/big"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/dispatcher/dispatcher/internal/access"
	"github.com/dispatcher/dispatcher/internal/service"
	"github.com/dispatcher/dispatcher/sender"
)

// paper is a chain in simulated time, for what takes minutes or megabytes. Each block has at most one log.
type paper struct {
	service.Node // for the methods that no test here reaches

	mu     sync.Mutex
	blocks []paperBlock
	made   int64
	calls  int
	// lag is how many blocks a range of logs is cut short by, with no error.
	lag          int
	refusesLogs  bool
	sendDuration time.Duration
}

type paperBlock struct {
	hash common.Hash
	time int64
	data string
}

func (p *paper) change(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
}

func (p *paper) mine(data ...string) {
	p.change(func() {
		for _, data := range data {
			p.made++
			p.blocks = append(p.blocks, paperBlock{common.BigToHash(big.NewInt(p.made)), time.Now().Unix(), data})
		}
	})
}

func (p *paper) countCalls(during func()) (calls int) {
	p.change(func() { p.calls = 0 })
	during()
	p.change(func() { calls = p.calls })
	return calls
}

func (p *paper) Read(_ context.Context, method string, args []json.RawMessage) (json.RawMessage, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.calls++
	head := len(p.blocks) - 1
	switch method {
	case "eth_blockNumber":
		return encode(hexutil.Uint64(head)), nil
	case "eth_getTransactionCount":
		return encode("0x0"), nil
	case "eth_getBlockByNumber", "eth_getBlockByHash":
		for n, b := range p.blocks {
			if name := strings.Trim(string(args[0]), `"`); n > 0 && (name == b.hash.Hex() || name == hexutil.EncodeUint64(uint64(n)) || name == "latest" && n == head) {
				return fmt.Appendf(nil, `{"number":"%#x","hash":%q,"parentHash":%q,"timestamp":"%#x"}`, n, b.hash, p.blocks[n-1].hash, b.time), nil
			}
		}
	case "eth_getLogs":
		wanted, err := parseCriteria(args, 0)
		if p.refusesLogs || err != nil {
			return nil, fmt.Errorf("no logs")
		}
		var logs []string
		for n, b := range p.blocks[:len(p.blocks)-p.lag] {
			if b.data != "" && wanted.matches(eventLog{logFields: logFields{BlockNumber: hexutil.Uint64(n), BlockHash: b.hash}}) {
				logs = append(logs, fmt.Sprintf(`{"blockNumber":"%#x","blockHash":%q,"data":%q}`, n, b.hash, b.data))
			}
		}
		return json.RawMessage("[" + strings.Join(logs, ",") + "]"), nil
	}
	return null, nil
}

func (p *paper) Precheck(context.Context, common.Address, *types.Transaction) error { return nil }

func (p *paper) Relay(context.Context, common.Address, sender.Transaction) sender.Response {
	time.Sleep(p.sendDuration)
	return sender.Response{Outcome: sender.Accepted}
}

// visitor is a client at one address.
type visitor struct {
	*testing.T
	gate           *gate
	address, token string
}

func onPaper(t *testing.T, listsLate bool, test func(visitor, *paper)) {
	synctest.Test(t, func(t *testing.T) {
		chain := &paper{}
		chain.mine("", "")
		handler, err := New(Config{
			Chains: []Chain{{ID: 1, Upstream: chain, ListsLate: listsLate}}, Logger: slog.New(slog.DiscardHandler),
			Service: service.New(service.Config{
				Chains:    map[uint64]service.Chain{1: {Node: chain}},
				Directory: access.NewDirectory([]*access.Caller{{Name: "worker", Tokens: []access.Digest{access.Hash("token")}}}, nil, nil),
			}),
		})
		if err != nil {
			t.Fatal(err)
		}
		defer time.Sleep(time.Minute) // the feed stops
		test(visitor{T: t, gate: handler.(*gate), address: "192.0.2.1"}, chain)
	})
}

func (v visitor) callWithin(ctx context.Context, method, params string) (reply response) {
	request := httptest.NewRequestWithContext(ctx, http.MethodPost, "/", strings.NewReader(fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":[%s]}`, method, params)))
	request.RemoteAddr = v.address + ":1"
	request.Header.Set("Authorization", "Bearer "+v.token)
	recorder := httptest.NewRecorder()
	v.gate.ServeHTTP(recorder, request)
	if err := json.Unmarshal(recorder.Body.Bytes(), &reply); err != nil {
		v.Error(err)
	}
	return reply
}

// call returns the result, or the error's code and message.
func (v visitor) call(method, params string) string {
	reply := v.callWithin(v.Context(), method, params)
	if reply.Error != nil {
		return fmt.Sprint(reply.Error.Code, " ", reply.Error.Message)
	}
	return string(reply.Result)
}

// poll returns the first letter of each log's data, or the error.
func (v visitor) poll(id string) string {
	var logs []struct{ Data string }
	reply := v.call("eth_getFilterChanges", id)
	if json.Unmarshal([]byte(reply), &logs) != nil {
		return reply
	}
	letters := ""
	for _, log := range logs {
		letters += log.Data[:1]
	}
	return letters + "."
}

func (v visitor) expect(got, start string) {
	v.Helper()
	if !strings.HasPrefix(got, start) {
		v.Fatalf("got %.200s, want %s", got, start)
	}
}

const notFound = "-32000 filter not found"

func TestAnAbandonedFilterCostsNothingAndExpires(t *testing.T) {
	onPaper(t, false, func(v visitor, chain *paper) {
		polled, abandoned := v.call("eth_newFilter", "{}"), v.call("eth_newFilter", "{}")
		for range 2 {
			if calls := chain.countCalls(func() {
				chain.mine(append(make([]string, 3*stride), "a")...)
				time.Sleep(filterLife - time.Second)
			}); calls > 0 {
				v.Fatalf("%d calls with no poll", calls)
			}
			v.expect(v.poll(polled), "a.")
		}
		v.expect(v.poll(abandoned), notFound)
		time.Sleep(filterLife + time.Second)
		v.expect(v.poll(polled), notFound)
		synctest.Wait()
		if room := &v.gate.anonymousRoom; room.filters.total != 0 || room.filterBytes.total != 0 || len(v.gate.feeds[1].listeners) != 0 {
			v.Fatalf("%d filters and %d bytes are left", room.filters.total, room.filterBytes.total)
		}
	})
}

func TestASubscriberRestsBetweenSlowBlocks(t *testing.T) {
	onPaper(t, false, func(v visitor, chain *paper) {
		heads := make(chan json.RawMessage, 100)
		l := &listener{subscribed: true, give: func(head json.RawMessage) bool { heads <- head; return true }}
		if _, err := v.gate.feeds[1].add(v.Context(), l); err != nil {
			v.Fatal(err)
		}
		defer v.gate.feeds[1].remove(l)
		tenBlocks := func() {
			for range 10 {
				time.Sleep(11 * time.Second)
				chain.mine("")
				if time.Sleep(time.Second); len(heads) != 1 {
					v.Fatalf("%d heads within a second of the block", len(heads))
				}
				<-heads
			}
		}
		tenBlocks()
		if calls := chain.countCalls(tenBlocks); calls > 90 {
			v.Fatalf("%d calls for ten blocks", calls)
		}
	})
}

func TestAStrangerPushesOutNoOtherFilter(t *testing.T) {
	onPaper(t, false, func(v visitor, chain *paper) {
		caller, neighbour := v, v
		caller.token, neighbour.address = "token", "192.0.2.2"
		var flood []string
		for range maxFiltersPerClient {
			flood = append(flood, v.call("eth_newFilter", "{}"))
		}
		v.expect(v.call("eth_newBlockFilter", ""), "-32005 this address is at its limit of 250 filters")
		ofCaller, ofNeighbour := caller.call("eth_newFilter", "{}"), neighbour.call("eth_newFilter", "{}")
		large := strings.Repeat("a", 2*maxBytesPerFilter/maxFiltersPerClient)
		chain.mine(large, "b")
		v.expect(caller.poll(ofCaller), "ab.")
		v.expect(neighbour.poll(ofNeighbour), "ab.")
		answers := map[string]int{}
		for _, id := range flood {
			answers[v.poll(id)]++
		}
		if len(answers) != 2 || answers["ab."] == 0 || answers[notFound] == 0 {
			v.Fatalf("the flood's filters are not either whole or gone: %v", answers)
		}
	})
}

func TestChangesThatFindNoRoomInAReplyAreKept(t *testing.T) {
	onPaper(t, false, func(v visitor, chain *paper) {
		id := v.call("eth_newFilter", "{}")
		chain.mine(strings.Repeat("a", 2*smallBytes))
		v.gate.anonymousRoom.bytes.total += maxHeldBytes
		v.expect(v.poll(id), "-32005 the endpoint is at its limit")
		v.gate.anonymousRoom.bytes.total -= maxHeldBytes
		v.expect(v.poll(id), "a.")
	})
}

func TestAFilterThatWouldBeShortIsGone(t *testing.T) {
	onPaper(t, false, func(v visitor, chain *paper) {
		id := v.call("eth_newFilter", "{}")
		chain.mine(make([]string, feedMemory+1)...)
		v.expect(v.poll(id), ".")
		chain.change(func() { chain.blocks = chain.blocks[:2] })
		chain.mine(make([]string, feedMemory+2)...)
		v.expect(v.poll(id), notFound)

		logs, blocks := v.call("eth_newFilter", "{}"), v.call("eth_newBlockFilter", "")
		chain.change(func() { chain.refusesLogs = true })
		chain.mine("a")
		v.expect(v.poll(logs), "-32002 the chain cannot be read")
		for range logPatience / pollPatience {
			v.poll(logs)
		}
		v.expect(v.poll(logs), notFound)
		v.expect(v.call("eth_getFilterChanges", blocks), fmt.Sprintf(`[%q]`, chain.blocks[len(chain.blocks)-1].hash))
	})
}

func TestAReorgOfTheBlockThatAFilterBeganAfter(t *testing.T) {
	onPaper(t, false, func(v visitor, chain *paper) {
		chain.mine("a")
		plain, withHistory := v.call("eth_newFilter", "{}"), v.call("eth_newFilter", `{"fromBlock":"0x1"}`)
		v.expect(v.poll(withHistory), "a.")
		chain.change(func() { chain.blocks = chain.blocks[:2] })
		chain.mine("b", "c")
		v.expect(v.poll(plain), "bc.")
		v.expect(v.poll(withHistory), notFound)
	})
}

func TestLogsThatAReplicaListsLateComeOnce(t *testing.T) {
	onPaper(t, true, func(v visitor, chain *paper) {
		chain.mine("z")
		id := v.call("eth_newFilter", "{}")
		chain.change(func() { chain.lag = 2 })
		chain.mine("a", "b", "")
		v.expect(v.poll(id), "a.")
		chain.change(func() { chain.lag = 0 })
		chain.mine("c")
		v.expect(v.poll(id), "bc.")
		chain.mine("")
		v.expect(v.poll(id), ".")
	})
}

func TestAnHonestRetryGetsItsHash(t *testing.T) {
	onPaper(t, false, func(v visitor, chain *paper) {
		key := crypto.ToECDSAUnsafe(common.Hash{1}.Bytes())
		signed := func(nonce uint64, value int64) (params, hash string) {
			tx := types.MustSignNewTx(key, types.LatestSignerForChainID(common.Big1), &types.LegacyTx{Nonce: nonce, Value: big.NewInt(value)})
			raw, _ := tx.MarshalBinary()
			return string(encode(hexutil.Bytes(raw))), string(encode(tx.Hash()))
		}
		const send = "eth_sendRawTransaction"
		v.call("eth_getTransactionCount", fmt.Sprintf(`%q,"pending"`, crypto.PubkeyToAddress(key.PublicKey)))

		ownNonce, hash := signed(1, 1)
		v.expect(v.call(send, ownNonce), hash)
		v.expect(v.call(send, ownNonce), hash)

		chain.sendDuration = time.Second
		for value, method := range []string{send, "eth_sendRawTransactionSync"} {
			hungUp, hash := signed(0, int64(value))
			ctx, cancel := context.WithTimeout(v.Context(), time.Second/2)
			v.callWithin(ctx, method, hungUp)
			cancel()
			v.expect(v.call(send, hungUp), hash)
			v.expect(v.call(send, hungUp), "-32000 already known")
		}

		// A proxy keeps the first call open after its wallet has timed out.
		chain.sendDuration = 12 * time.Second
		slow, hash := signed(0, 2)
		go v.call(send, slow)
		time.Sleep(10 * time.Second)
		v.expect(v.call(send, slow), hash)
	})
}

func TestTheFirstToSendIsNotRefusedForACopy(t *testing.T) {
	onPaper(t, false, func(v visitor, _ *paper) {
		key := crypto.ToECDSAUnsafe(common.Hash{1}.Bytes())
		signed := func(value int64) (params, hash string) {
			tx := types.MustSignNewTx(key, types.LatestSignerForChainID(common.Big1), &types.LegacyTx{Value: big.NewInt(value)})
			raw, _ := tx.MarshalBinary()
			return string(encode(hexutil.Bytes(raw))), string(encode(tx.Hash()))
		}
		const send = "eth_sendRawTransaction"
		sendAndWait := func(ctx context.Context, raw string) error {
			s := &session{gate: v.gate, chain: v.gate.Chains[0]}
			_, err := s.sendRawTransaction(ctx, params{json.RawMessage(raw)}, func(hash json.RawMessage) (json.RawMessage, error) {
				select {
				case <-time.After(2 * equalWindow):
				case <-ctx.Done():
				}
				return hash, nil
			})
			return err
		}
		v.call("eth_getTransactionCount", fmt.Sprintf(`%q,"pending"`, crypto.PubkeyToAddress(key.PublicKey)))

		// Anyone can take the bytes from the mempool while their wallet waits for the receipt.
		copied, _ := signed(1)
		first := make(chan error)
		go func() { first <- sendAndWait(v.Context(), copied) }()
		time.Sleep(time.Second)
		ofCopy := v.call(send, copied)
		if err := <-first; err != nil {
			v.Fatal(err)
		}
		v.expect(ofCopy, "-32000 already known")
		v.expect(v.call(send, copied), "-32000 already known")

		hungUp, hash := signed(2)
		ctx, cancel := context.WithTimeout(v.Context(), time.Second)
		defer cancel()
		_ = sendAndWait(ctx, hungUp)
		v.expect(v.call(send, hungUp), hash)
	})
}

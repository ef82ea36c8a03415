package rpcgate

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"math/big"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/dispatcher/dispatcher/internal/strictjson"
)

const fuzzedChain = 1337

// FuzzRequests reads each input as an envelope, a transaction object, a raw transaction and a filter.
func FuzzRequests(f *testing.F) {
	const address = "0x70997970c51812dc3a010c7d01b50e0d17dc79c8"
	topic := `"` + common.Hash{7}.Hex() + `"`
	for _, seed := range []string{
		`{"jsonrpc":"2.0","id":1,"method":"m","params":[1]}`, `[{"jsonrpc":"2.0","id":"a","method":"m"},{"jsonrpc":"2.0","method":"m"},7]`, `[]`, `{"id":{}}`, `{`,
		`{"from":"` + address + `","to":"` + address + `","value":"0x5","data":"0x01","input":"0x01","gas":21000,"nonce":"7","chainId":"0x539","gasPrice":"9"}`,
		`{"address":["` + address + `"],"topics":[null,` + topic + `,[` + topic + `,null]]}`,
	} {
		f.Add([]byte(seed))
	}
	key := crypto.ToECDSAUnsafe(common.Hash{1}.Bytes())
	for _, tx := range []types.TxData{&types.LegacyTx{Gas: 21000}, &types.DynamicFeeTx{To: &common.Address{1}}, &types.AccessListTx{Data: []byte{1}}} {
		raw, err := types.MustSignNewTx(key, types.LatestSignerForChainID(big.NewInt(fuzzedChain)), tx).MarshalBinary()
		if err != nil {
			f.Fatal(err)
		}
		f.Add(raw)
	}
	handler, err := New(Config{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		f.Fatal(err)
	}
	g := handler.(*gate)
	f.Fuzz(func(t *testing.T, data []byte) {
		s := &session{gate: g, chain: Chain{ID: fuzzedChain}}
		s.held = s.newHolding()
		defer s.held.release()
		checkEnvelope(t, s, data)
		checkObject(t, data)
		checkRaw(t, s, data)
		checkFilter(t, data)
	})
}

func checkEnvelope(t *testing.T, s *session, body []byte) {
	var ran atomic.Int64
	reply := s.serve(t.Context(), body, func(context.Context, string, params) (json.RawMessage, error) {
		ran.Add(1)
		return encode(true), nil
	})
	if !json.Valid(body) && (ran.Load() > 0 || reply == nil) || ran.Load() > maxBatch {
		t.Fatalf("%d calls ran, and the reply is %s", ran.Load(), reply)
	}
	if reply == nil {
		return
	}
	var answers anyOf[*response]
	if err := json.Unmarshal(reply, &answers); err != nil || len(answers) == 0 || len(answers) > 1 && !s.inBatch {
		t.Fatalf("the reply is %s: %v", reply, err)
	}
	for _, answer := range answers {
		if answer.Version != "2.0" || (answer.Error == nil) == (answer.Result == nil) || bytes.ContainsAny(answer.ID[:1], "{[tf") || answer.Error == nil && ran.Add(-1) < 0 {
			t.Fatalf("the reply is %s", reply)
		}
	}
}

// checkObject compares the request with what encoding/json reads.
func checkObject(t *testing.T, data []byte) {
	object, err := strictjson.Decode[transactionObject](data)
	if err != nil || object.check(fuzzedChain) != nil {
		return
	}
	var plain struct {
		To          *common.Address
		Data, Input *hexutil.Bytes
	}
	if err := json.Unmarshal(data, &plain); err != nil {
		t.Fatal(err)
	}
	request := object.request(fuzzedChain)
	if !bytes.Equal(encode(request.To), encode(plain.To)) || !bytes.Equal(request.Data, *cmp.Or(plain.Data, plain.Input, &hexutil.Bytes{})) ||
		request.Value != nil && (request.Value.Sign() < 0 || request.Value.BitLen() > 256) ||
		object.Gas != nil && new(big.Int).SetUint64(request.Gas).Cmp(object.Gas.Int()) != 0 ||
		object.Nonce != nil && new(big.Int).SetUint64(*request.Nonce).Cmp(object.Nonce.Int()) != 0 {
		t.Fatalf("the request is %+v", request)
	}
}

func checkRaw(t *testing.T, s *session, raw []byte) {
	tx, from, err := s.decode(raw)
	if err != nil {
		return
	}
	// One transaction must have one encoding, since the bytes are stored under its hash.
	if again, err := tx.MarshalBinary(); err != nil || !bytes.Equal(again, raw) || tx.Protected() && tx.ChainId().Cmp(big.NewInt(fuzzedChain)) != 0 {
		t.Fatalf("accepted %x for chain %s: %v", again, tx.ChainId(), err)
	}
	var shown struct{ Hash common.Hash }
	if nonce, rendered, err := pendingTransaction(from, raw); err != nil || json.Unmarshal(rendered, &shown) != nil || shown.Hash != tx.Hash() || nonce != tx.Nonce() {
		t.Fatalf("shown as %s: %v", rendered, err)
	}
}

func checkFilter(t *testing.T, data []byte) {
	f, err := parseCriteria(params{data}, 0)
	if err != nil || f.checkBlocks() != nil {
		return
	}
	last := eventLog{logFields: logFields{Topics: make([]common.Hash, len(f.Topics)), BlockHash: *cmp.Or(f.BlockHash, &common.Hash{})}}
	if f.From != nil {
		last.BlockNumber = hexutil.Uint64(*f.From)
	}
	if len(f.Address) > 0 {
		last.Address = f.Address[len(f.Address)-1]
	}
	for i, topics := range f.Topics {
		if len(topics) > 0 {
			last.Topics[i] = topics[len(topics)-1]
		}
	}
	again, err := parseCriteria(params{encode(f)}, 0)
	if err != nil || len(f.Topics) > maxTopics || !again.matches(last) || !slices.Equal(f.Address, again.Address) || !slices.EqualFunc(f.Topics, again.Topics, slices.Equal) {
		t.Fatalf("%+v came back as %+v, %v", f, again, err)
	}
}

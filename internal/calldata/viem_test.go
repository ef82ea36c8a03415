package calldata

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/big"
	"math/rand"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
)

const withViem = `
import { readFileSync } from "node:fs";
import { encodeFunctionData, parseAbi } from "viem";
const revive = (_, value) => (typeof value === "string" && /^-?[0-9]+$/.test(value) ? BigInt(value) : value);
const calls = JSON.parse(readFileSync(0, "utf8"), revive);
console.log(JSON.stringify(calls.map(({ Signature, Args }) => encodeFunctionData({ abi: parseAbi([Signature]), args: Args }))));`

// randomType returns a type, and a maker of its values in the form in which a revert shows them.
func randomType(r *rand.Rand, depth int) (string, func() json.RawMessage) {
	random := func(count int) hexutil.Bytes {
		data := make([]byte, count)
		r.Read(data)
		return data
	}
	size := 1 + r.Intn(32)
	switch kind := r.Intn(7 + min(depth, 1)*6); kind {
	case 0, 1:
		return fmt.Sprint([]string{"uint", "int"}[kind], 8*size), func() json.RawMessage {
			number := new(big.Int).SetBytes([][]byte{nil, bytes.Repeat([]byte{0xff}, size), random(size)}[r.Intn(3)])
			return marshal(number.Sub(number, new(big.Int).Lsh(big.NewInt(int64(kind)), uint(8*size-1))).String())
		}
	case 2:
		return "address", func() json.RawMessage { return marshal(common.Address(random(20)).Hex()) }
	case 3:
		return "bool", func() json.RawMessage { return marshal(r.Intn(2) == 0) }
	case 4:
		return fmt.Sprint("bytes", size), func() json.RawMessage { return marshal(random(size)) }
	case 5:
		return "bytes", func() json.RawMessage { return marshal(random(r.Intn(5) * 16)) }
	case 6:
		return "string", func() json.RawMessage { return marshal(strings.Repeat("é\"\n🙂", r.Intn(6))) }
	case 7, 8:
		fields, values := randomList(r, 1+r.Intn(3), depth-1)
		return fields, func() json.RawMessage { return marshal(values()) }
	default:
		element, value := randomType(r, depth-1)
		length, suffix := func() int { return r.Intn(3) }, "[]"
		if kind > 10 {
			length, suffix = func() int { return 1 + size%3 }, fmt.Sprintf("[%d]", 1+size%3)
		}
		return element + suffix, func() json.RawMessage {
			values := []json.RawMessage{}
			for range length() {
				values = append(values, value())
			}
			return marshal(values)
		}
	}
}

func randomList(r *rand.Rand, count, depth int) (string, func() []json.RawMessage) {
	types, makers := make([]string, count), make([]func() json.RawMessage, count)
	for i := range count {
		types[i], makers[i] = randomType(r, depth)
	}
	return "(" + strings.Join(types, ", ") + ")", func() []json.RawMessage {
		values := make([]json.RawMessage, count)
		for i, value := range makers {
			values[i] = value()
		}
		return values
	}
}

func TestEncodingAndDecodingAgreeWithViem(t *testing.T) {
	type call struct {
		Signature string
		Args      []json.RawMessage
	}
	r, calls := rand.New(rand.NewSource(1)), make([]call, 400)
	for i := range calls {
		list, values := randomList(r, r.Intn(5), 4)
		calls[i] = call{"function f" + list, values()}
	}
	node := exec.CommandContext(t.Context(), "node", "--input-type=module", "--eval", withViem)
	node.Dir, node.Stdin, node.Stderr = "../../tests/clients", bytes.NewReader(marshal(calls)), os.Stderr
	if _, err := os.Stat(node.Dir + "/node_modules/viem"); err != nil && os.Getenv("CI") == "" {
		t.Skip("viem is missing: run `make clients`")
	}
	output, err := node.Output()
	var wanted []hexutil.Bytes
	if err != nil || json.Unmarshal(output, &wanted) != nil || len(wanted) != len(calls) {
		t.Fatalf("viem: %v: %.200s", err, output)
	}
	for i, c := range calls {
		signature := mustParse(c.Signature)
		if data, err := signature[0].Encode(c.Args); !bytes.Equal(data, wanted[i]) {
			t.Fatalf("%s %s: got %x, %v, want %s", c.Signature, c.Args, data, err, wanted[i])
		}
		if revert, _ := NewErrors(signature).Decode(wanted[i]); revert == nil || !bytes.Equal(marshal(revert.Args), marshal(c.Args)) {
			t.Fatalf("%s %s was decoded as %s", c.Signature, c.Args, marshal(revert))
		}
	}
}

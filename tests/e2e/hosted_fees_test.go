package e2e

import (
	"math/big"
	"regexp"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/vm"
	"github.com/ethereum/go-ethereum/core/vm/program"
	"github.com/ethereum/go-ethereum/params"

	"github.com/dispatcher/dispatcher/client"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

func TestTheSecondAttemptOffersTheLeastTipThatTheNodeStates(t *testing.T) {
	t.Parallel()
	o := startHosted(t, modelChain(unlistedChain, time.Second, h.Rules{LeastTip: 25 * params.GWei}).Dial(t), h.Distant())
	o.pay(1, estimated)
	o.expectPaid()
	paid := get(t, o.sender, "0")
	expectEqual(t, "the attempts", len(paid.Attempts), 2)
	expectEqual(t, "the attempt that was mined", paid.Receipt.Hash, paid.Attempts[1].Hash)
}

func TestWhatMaxFeeCannotPayForIsRefusedBeforeItHasANonce(t *testing.T) {
	t.Parallel()
	o := startHosted(t, modelChain(unlistedChain, time.Second, h.Rules{BaseFee: 100 * params.GWei}).Dial(t), h.Distant())
	large := payment("large", o.to, 1000)
	large.Gas = 11_000_000
	_, err := o.sender.Submit(patient(t), large)
	expectCode(t, err, client.InvalidRequest, "max_fee")
	if !regexp.MustCompile(`max_fee\b`).MatchString(err.Error()) {
		t.Fatalf("the refusal names another setting: %v", err)
	}
	o.pay(1, estimated)
	o.expectPaid()
}

func TestPaymentsLandWhenARollupsGasRisesAfterTheEstimate(t *testing.T) {
	t.Parallel()
	const arbitrum, payments = 42161, 30
	model := modelChain(arbitrum, 250*time.Millisecond, h.Rules{Sequencer: true, ExtraGas: 200_000, BaseFee: params.GWei / 50})
	plan := h.Distant()
	plan.Tamper = beforeFirstSend(func() { model.Change(func(r *h.Rules) { r.ExtraGas = 400_000 }) })
	o := prepareHosted(t, model.Dial(t), plan).withNewKey(model, big.NewInt(params.Ether)).start().settled()
	o.pay(payments, estimated)
	for i := range payments {
		o.awaitIncluded(i)
	}
	o.chain.Expect(h.Address(o.d.Keys[0]), payments, o.to, payments)
}

func TestACallHasGasForASlotThatIsEmptiedAfterTheEstimate(t *testing.T) {
	t.Parallel()
	o, token, slot := startHosted(t, finalizingAnvil(t, "--no-mining"), h.Distant()), h.NewAddress(), common.Hash{}
	// Each call adds 7 to the recipient's balance, which is in the first slot.
	o.chain.Control("anvil_setCode", token, hexutil.Bytes(program.New().Push(0).Op(vm.SLOAD).Push(7).Op(vm.ADD).Push(0).Op(vm.SSTORE).Bytes()))
	o.chain.Control("anvil_setStorageAt", token, slot, common.Hash{31: 5})
	o.chain.Mine(1)
	credit := client.SubmitRequest{ID: "credit", To: new(client.Address(token)), Data: []byte{1, 2, 3, 4}}
	estimate := h.Must(o.chain.EstimateGas(t.Context(), ethereum.CallMsg{From: h.Sender, To: &token, Data: credit.Data}))(t)
	pooled(t, o.chain, o.sender, credit)
	o.chain.Control("anvil_setStorageAt", token, slot, common.Hash{})
	o.chain.Control("evm_setIntervalMining", 1)

	if used := await(t, o.sender, "credit", client.StateSucceeded).Receipt.GasUsed; used < estimate*3/2 {
		t.Fatalf("it used %d gas, which a margin on the estimate of %d would cover", used, estimate)
	}
	expectEqual(t, "the balance", common.Hash(h.Must(o.chain.StorageAt(t.Context(), token, slot, nil))(t)), common.Hash{31: 7})
}

func TestABalanceThatCoversTheTrueFeeIsEnough(t *testing.T) {
	t.Parallel()
	model := modelChain(unlistedChain, time.Second, h.Rules{BaseFee: 50 * params.GWei})
	o := prepareHosted(t, model.Dial(t), h.Distant()).withNewKey(model, gwei(75*int64(params.TxGas)))
	o.start().pay(1, estimated)
	o.expectPaid()
}

func TestAnAttemptIsRepricedAsSoonAsTheBaseFeePassesItsCap(t *testing.T) {
	t.Parallel()
	// A bump by the timer takes four of these blocks, and so could land only in the fifth.
	const blockTime, mostBlocks = 3 * time.Second, 4
	model := modelChain(unlistedChain, blockTime, h.Rules{})
	var sentAt atomic.Uint64
	plan := h.Distant()
	plan.Tamper = beforeFirstSend(func() {
		model.Change(func(r *h.Rules) { r.BaseFee *= 10 })
		sentAt.Store(model.Head())
	})
	o := startHosted(t, model.Dial(t), plan)
	o.pay(1, estimated)
	if blocks := o.awaitIncluded(0).Receipt.BlockNumber - sentAt.Load(); blocks > mostBlocks {
		t.Fatalf("it took %d blocks, want at most %d", blocks, mostBlocks)
	}
	o.chain.Expect(h.Sender, 1, o.to, 1)
}

func TestTheFeeIncludesAnOperatorFee(t *testing.T) {
	t.Parallel()
	const l1Fee, scalar, constant, gas = 1_000, 2_500_000, 70_000, int64(params.TxGas)
	o := startHosted(t, finalizingAnvil(t), h.Plan{})
	for i, fork := range []struct {
		name, marker string
		operatorFee  int64
	}{
		{"Isthmus", "", gas*scalar/1e6 + constant},
		{"Jovian", `, "daFootprintGasScalar": "0x190"`, gas*scalar*100 + constant},
	} {
		o.provider.SetTamper(func(call h.Call, node func(h.Call) h.Answer) h.Answer {
			if !asksForReceipts(call) {
				return node(call)
			}
			return node(call).With(`"l1Fee": "%#x", "operatorFeeScalar": "%#x", "operatorFeeConstant": "%#x"%s`, l1Fee, scalar, constant, fork.marker)
		})
		o.pay(1, estimated)
		o.expectPaid()
		receipt := o.awaitIncluded(i).Receipt
		price := h.Must(o.chain.TransactionReceipt(t.Context(), receipt.Hash))(t).EffectiveGasPrice.Int64()
		expectEqual(t, "the fee under "+fork.name, receipt.Fee.String(), big.NewInt(gas*price+l1Fee+fork.operatorFee).String())
	}
}

package hedera

import (
	"math/big"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/hiero-ledger/hiero-sdk-go/v2/proto/services"
)

// code is a Hedera status. Unlike the SDK's Status, it prints any number.
type code = services.ResponseCodeEnum

const (
	accepted = services.ResponseCodeEnum_OK
	success  = services.ResponseCodeEnum_SUCCESS
	reverted = services.ResponseCodeEnum_CONTRACT_REVERT_EXECUTED
)

// deployerTransaction makes the CREATE2 deployer that Foundry uses. Nodes let it pay the going price, though it offers less.
var deployerTransaction = common.HexToHash("0xeddf9e61fb9d8f5111840daef55e5fde0041f5702856532cdbb5a02998033d26")

func toTinybar(weibar *big.Int) *big.Int { return new(big.Int).Quo(weibar, big.NewInt(1e10)) }

// outcome handles an envelope at consensus and charges for it.
func (n *Network) outcome(r *record) code {
	from, signed := senderOf(r.tx)
	if signed {
		r.sender = n.ledger.find(from, latest)
		if to := r.tx.To(); to != nil {
			r.target = n.ledger.find(*to, latest)
		}
	}
	if status, injected := n.faults.fail.pop(); injected {
		n.collect(r, r.payer, min(r.price(), r.payer.balance()))
		return status
	}
	if r.at > r.id.validStart+int64(r.duration) {
		return services.ResponseCodeEnum_TRANSACTION_EXPIRED
	}
	affordable := r.payer.balance() >= r.price()
	if affordable {
		n.collect(r, r.payer, r.price())
	}
	switch {
	case len(r.receipt.statuses) > 0:
		return services.ResponseCodeEnum_DUPLICATE_TRANSACTION
	case !affordable:
		return services.ResponseCodeEnum_INSUFFICIENT_PAYER_BALANCE
	case !signed || r.tx.To() == nil && len(r.tx.Data()) == 0:
		return services.ResponseCodeEnum_INVALID_ETHEREUM_TRANSACTION
	}
	status := n.transact(r)
	if status == success {
		n.collect(r, r.payer, -r.price())
	}
	return status
}

// collect takes a fee, or with a negative amount refunds one.
func (n *Network) collect(r *record, from *entity, tinybar int64) {
	r.move(from, -tinybar)
	r.move(n.collector, tinybar)
	r.fee += tinybar
}

func (n *Network) transact(r *record) code {
	tx := r.tx
	switch {
	case tx.Protected() && tx.ChainId().Cmp(n.chain.ChainID) != 0:
		return services.ResponseCodeEnum_WRONG_CHAIN_ID
	case r.allowance < 0:
		return services.ResponseCodeEnum_NEGATIVE_ALLOWANCE_AMOUNT
	case tx.Gas() > maxGas:
		return services.ResponseCodeEnum_MAX_GAS_LIMIT_EXCEEDED
	case r.sender == nil:
		return services.ResponseCodeEnum_INVALID_ACCOUNT_ID
	}
	if r.sender.key.ecdsa == nil {
		r.sender.key, r.sender.keySince = publicKey{ecdsa: signerKey(tx)}, r.at
	}
	if tx.Nonce() != r.sender.holdings.at(latest).nonce {
		return services.ResponseCodeEnum_WRONG_NONCE
	}
	if tx.Gas() < intrinsicGas(tx.Data(), tx.To() == nil) {
		return services.ResponseCodeEnum_INSUFFICIENT_GAS
	}
	price, gas, value := big.NewInt(n.gasPrice.at(latest)), new(big.Int).SetUint64(tx.Gas()), toTinybar(tx.Value())
	offered := toTinybar(tx.GasFeeCap())
	if offered.Cmp(price) > 0 || tx.Hash() == deployerTransaction {
		offered = price
	}
	senderShare := new(big.Int).Mul(offered, gas)
	payerShare := new(big.Int).Sub(new(big.Int).Mul(price, gas), senderShare)
	switch {
	case payerShare.Cmp(big.NewInt(r.allowance)) > 0:
		return services.ResponseCodeEnum_INSUFFICIENT_TX_FEE
	case payerShare.Int64() > r.payerFunds(senderShare, value),
		new(big.Int).Add(senderShare, value).Cmp(big.NewInt(r.sender.balance())) > 0:
		return services.ResponseCodeEnum_INSUFFICIENT_PAYER_BALANCE
	}
	return n.runEVM(r, value.Int64(), senderShare.Int64(), payerShare.Int64())
}

// payerFunds is what the payer has for its share of the gas. It may be the sender too.
func (r *record) payerFunds(senderShare, value *big.Int) int64 {
	if r.payer == r.sender {
		return r.payer.balance() - senderShare.Int64() - value.Int64()
	}
	return r.payer.balance()
}

// runEVM collects the gas, uses the nonce, runs the transaction and refunds the unused gas.
func (n *Network) runEVM(r *record, value, senderShare, payerShare int64) code {
	tx := r.tx
	n.collect(r, r.sender, senderShare)
	n.collect(r, r.payer, payerShare)
	x := n.execute(message{from: r.sender.address, to: tx.To(), data: tx.Data(), gas: tx.Gas(), value: value}, r.block, latest)
	x.commit(r)
	r.executed, r.gasUsed, r.output, r.logs = true, x.gasUsed, x.output, x.state.Logs()
	if tx.To() != nil || x.status == success {
		r.target = n.ledger.find(x.target, latest)
	}
	if tx.To() == nil && r.target.isContract(latest) {
		r.target.contract.initCode = tx.Data()
	}
	refund := int64(tx.Gas()-x.gasUsed) * n.gasPrice.at(latest)
	toPayer := min(refund, payerShare)
	n.collect(r, r.payer, -toPayer)
	n.collect(r, r.sender, toPayer-refund)
	if x.status == reverted {
		return revertStatus(x.output)
	}
	return x.status
}

// statusesByRevert are those that a contract can give its transaction, by reverting with the bare name.
var statusesByRevert = []code{
	services.ResponseCodeEnum_MAX_CONTRACT_STORAGE_EXCEEDED, services.ResponseCodeEnum_MAX_STORAGE_IN_PRICE_REGIME_HAS_BEEN_USED,
	services.ResponseCodeEnum_INSUFFICIENT_GAS, services.ResponseCodeEnum_INVALID_CONTRACT_ID, services.ResponseCodeEnum_MAX_CHILD_RECORDS_EXCEEDED,
	services.ResponseCodeEnum_INSUFFICIENT_TX_FEE, services.ResponseCodeEnum_INSUFFICIENT_PAYER_BALANCE, services.ResponseCodeEnum_CONTRACT_EXECUTION_EXCEPTION,
}

func revertStatus(data []byte) code {
	for _, status := range statusesByRevert {
		if status.String() == string(data) {
			return status
		}
	}
	return reverted
}

// signerOf follows the transaction's own chain id, so that a wrong one is not taken for a bad signature.
func signerOf(tx *types.Transaction) types.Signer {
	if tx.ChainId().Sign() > 0 && tx.Protected() {
		return types.LatestSignerForChainID(tx.ChainId())
	}
	return types.HomesteadSigner{}
}

func senderOf(tx *types.Transaction) (common.Address, bool) {
	if tx == nil {
		return common.Address{}, false
	}
	from, err := types.Sender(signerOf(tx), tx)
	return from, err == nil
}

// signerKey recovers the compressed key that completes a hollow account.
func signerKey(tx *types.Transaction) []byte {
	v, r, s := tx.RawSignatureValues()
	signature := make([]byte, crypto.SignatureLength)
	r.FillBytes(signature[:32])
	s.FillBytes(signature[32:64])
	signature[64] = byte(v.Bit(0))
	if tx.Type() == types.LegacyTxType {
		// A legacy v counts from an odd number: 27, or 35 plus twice the chain id.
		signature[64] ^= 1
	}
	key, err := crypto.SigToPub(signerOf(tx).Hash(tx).Bytes(), signature)
	if err != nil {
		return nil
	}
	return crypto.CompressPubkey(key)
}

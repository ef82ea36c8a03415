package hedera

import (
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/hiero-ledger/hiero-sdk-go/v2/proto/services"
)

const (
	minValidDuration = 15 * time.Second
	maxValidDuration = 180 * time.Second
	// validityBuffer is the part of its window that an envelope must still have for reaching consensus.
	validityBuffer = 10 * time.Second
)

// precheck applies a node's checks in the real order. Like the real one it ignores the nonce,
// the sender, the gas price and the chain id.
func (n *Network) precheck(node *node, wire *services.Transaction) (*envelope, code) {
	s, status := parse(wire)
	if status != accepted {
		return nil, status
	}
	if s.body.GetEthereumTransaction() == nil {
		return nil, services.ResponseCodeEnum_NOT_SUPPORTED
	}
	if status := n.checkID(node, s); status != accepted {
		return nil, status
	}
	if !node.throttles.admits(s.size, n.createsAccount(s)) {
		return nil, services.ResponseCodeEnum_BUSY
	}
	if status := checkPayload(s); status != accepted {
		return nil, status
	}
	return s.envelope, n.checkPayer(s, max(s.allowance, 0))
}

// checkID checks the node, the time box and for a duplicate.
func (n *Network) checkID(node *node, s submission) code {
	now, known := time.Now().UnixNano(), n.receipts[s.id]
	switch {
	case numberOf(s.body.GetNodeAccountID()) != node.account.number:
		return services.ResponseCodeEnum_INVALID_NODE_ACCOUNT
	case s.duration < minValidDuration || s.duration > maxValidDuration:
		return services.ResponseCodeEnum_INVALID_TRANSACTION_DURATION
	case now > s.id.validStart+int64(s.duration-validityBuffer), known != nil && known.purged:
		return services.ResponseCodeEnum_TRANSACTION_EXPIRED
	case now < s.id.validStart:
		return services.ResponseCodeEnum_INVALID_TRANSACTION_START
	case known.knownTo(node):
		return services.ResponseCodeEnum_DUPLICATE_TRANSACTION
	}
	return accepted
}

func checkPayload(s submission) code {
	tx, status := decodeEthereum(s.body.GetEthereumTransaction().GetEthereumData())
	switch {
	case status != accepted:
		return status
	case len(tx.Data()) > maxCallDataSize:
		return services.ResponseCodeEnum_TRANSACTION_OVERSIZE
	case tx.To() != nil && *tx.To() == common.Address{} && tx.Value().Sign() > 0:
		return services.ResponseCodeEnum_INVALID_SOLIDITY_ADDRESS
	case tx.Gas() < intrinsicGas(tx.Data(), tx.To() == nil):
		return services.ResponseCodeEnum_INSUFFICIENT_GAS
	case s.body.GetEthereumTransaction().GetCallData() != nil:
		// There is no File Service here, so no file can exist.
		return services.ResponseCodeEnum_INVALID_FILE_ID
	}
	s.tx = tx
	return accepted
}

// checkPayer wants the payer to hold the envelope's fee and that much more.
func (n *Network) checkPayer(s submission, committed int64) code {
	s.payer = n.ledger.byNumber[s.id.payer]
	switch {
	case s.payer == nil || s.payer.contract != nil:
		return services.ResponseCodeEnum_PAYER_ACCOUNT_NOT_FOUND
	case !s.signedBy(s.payer.key):
		return services.ResponseCodeEnum_INVALID_SIGNATURE
	case s.maxFee < uint64(s.price()):
		return services.ResponseCodeEnum_INSUFFICIENT_TX_FEE
	case s.payer.balance()-s.price() < committed:
		return services.ResponseCodeEnum_INSUFFICIENT_PAYER_BALANCE
	}
	return accepted
}

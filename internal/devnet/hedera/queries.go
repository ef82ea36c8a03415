package hedera

import (
	"context"
	"encoding/hex"

	"github.com/ethereum/go-ethereum/common"
	"github.com/hiero-ledger/hiero-sdk-go/v2/proto/services"
)

const autoRenewSeconds = 90 * 24 * 60 * 60

type cryptoService struct {
	services.UnimplementedCryptoServiceServer
	network *Network
	node    *node
}

func (s cryptoService) GetTransactionReceipts(_ context.Context, query *services.Query) (*services.Response, error) {
	n, asked := s.network, query.GetTransactionGetReceipt()
	n.mu.Lock()
	defer n.mu.Unlock()
	if s.node.down {
		return nil, errNodeDown
	}
	answer := &services.TransactionGetReceiptResponse{Header: &services.ResponseHeader{}}
	switch r := n.receipts[idOf(asked.GetTransactionID())]; {
	case asked.GetTransactionID() == nil:
		answer.Header.NodeTransactionPrecheckCode = services.ResponseCodeEnum_INVALID_TRANSACTION_ID
	case !r.knownTo(s.node):
		answer.Header.NodeTransactionPrecheckCode = services.ResponseCodeEnum_RECEIPT_NOT_FOUND
	case len(r.statuses) == 0:
		answer.Receipt = &services.TransactionReceipt{Status: services.ResponseCodeEnum_UNKNOWN}
	default:
		answer.Receipt = &services.TransactionReceipt{Status: r.statuses[0]}
		if records := n.stream.byID[idOf(asked.GetTransactionID())]; len(records) > 0 && records[0].target.isContract(latest) {
			answer.Receipt.ContractID = &services.ContractID{Contract: &services.ContractID_ContractNum{ContractNum: records[0].target.number}}
		}
		if asked.GetIncludeDuplicates() {
			for _, status := range r.statuses[1:] {
				answer.DuplicateTransactionReceipts = append(answer.DuplicateTransactionReceipts, &services.TransactionReceipt{Status: status})
			}
		}
	}
	return &services.Response{Response: &services.Response_TransactionGetReceipt{TransactionGetReceipt: answer}}, nil
}

func (s cryptoService) GetAccountInfo(_ context.Context, query *services.Query) (*services.Response, error) {
	n := s.network
	n.mu.Lock()
	defer n.mu.Unlock()
	if s.node.down {
		return nil, errNodeDown
	}
	asked := query.GetCryptoGetInfo()
	header := &services.ResponseHeader{ResponseType: asked.GetHeader().GetResponseType(), Cost: QueryFee}
	answer := &services.CryptoGetInfoResponse{Header: header}
	answer.AccountInfo, header.NodeTransactionPrecheckCode = s.accountInfo(asked)
	return &services.Response{Response: &services.Response_CryptoGetInfo{CryptoGetInfo: answer}}, nil
}

func (s cryptoService) accountInfo(asked *services.CryptoGetInfoQuery) (*services.CryptoGetInfoResponse_AccountInfo, code) {
	n := s.network
	account := n.ledger.byNumber[numberOf(asked.GetAccountID())]
	if alias := asked.GetAccountID().GetAlias(); len(alias) == common.AddressLength {
		account = n.ledger.find(common.Address(alias), latest)
	}
	exists := account != nil && account.contract == nil
	if asked.GetHeader().GetResponseType() == services.ResponseType_COST_ANSWER {
		if !exists {
			return nil, services.ResponseCodeEnum_INVALID_ACCOUNT_ID
		}
		return nil, accepted
	}
	payment, paid, status := s.checkPayment(asked.GetHeader().GetPayment())
	switch {
	case status != accepted:
		return nil, status
	case !exists:
		return nil, services.ResponseCodeEnum_INVALID_ACCOUNT_ID
	}
	n.stats.InfoQueries++
	at := n.stamp()
	payment.payer.credit(at, -paid)
	s.node.account.credit(at, paid)
	n.remember(s.node, payment)
	payment.receipt.statuses = append(payment.receipt.statuses, success)
	return describe(account), accepted
}

// checkPayment wants a signed transfer of at least the fee from the payer to this node. It returns the amount.
func (s cryptoService) checkPayment(wire *services.Transaction) (*envelope, int64, code) {
	if wire == nil {
		return nil, 0, services.ResponseCodeEnum_INSUFFICIENT_TX_FEE
	}
	payment, status := parse(wire)
	if status != accepted {
		return nil, 0, status
	}
	if status := s.network.checkID(s.node, payment); status != accepted {
		return nil, 0, status
	}
	if payment.body.GetCryptoTransfer() == nil {
		return nil, 0, services.ResponseCodeEnum_INSUFFICIENT_TX_FEE
	}
	var paid, taken int64
	for _, entry := range payment.body.GetCryptoTransfer().GetTransfers().GetAccountAmounts() {
		switch numberOf(entry.GetAccountID()) {
		case s.node.account.number:
			paid += entry.GetAmount()
		case payment.id.payer:
			taken -= entry.GetAmount()
		default:
			return nil, 0, services.ResponseCodeEnum_INVALID_RECEIVING_NODE_ACCOUNT
		}
	}
	if paid != taken {
		return nil, 0, services.ResponseCodeEnum_INVALID_ACCOUNT_AMOUNTS
	}
	status = s.network.checkPayer(payment, paid)
	if status == accepted && paid < QueryFee {
		status = services.ResponseCodeEnum_INSUFFICIENT_TX_FEE
	}
	return payment.envelope, paid, status
}

func describe(account *entity) *services.CryptoGetInfoResponse_AccountInfo {
	held := account.holdings.at(latest)
	info := &services.CryptoGetInfoResponse_AccountInfo{
		AccountID:           &services.AccountID{Account: &services.AccountID_AccountNum{AccountNum: account.number}},
		ContractAccountID:   hex.EncodeToString(account.address[:]),
		Key:                 &services.Key{Key: &services.Key_KeyList{KeyList: &services.KeyList{}}},
		Balance:             uint64(held.balance),
		ReceiverSigRequired: account.receiverSigRequired,
		ExpirationTime:      &services.Timestamp{Seconds: account.created/1e9 + autoRenewSeconds},
		AutoRenewPeriod:     &services.Duration{Seconds: autoRenewSeconds},
		EthereumNonce:       int64(held.nonce),
	}
	if key := account.key; key.ed25519 != nil {
		info.Key.Key = &services.Key_Ed25519{Ed25519: key.ed25519}
	} else if key.ecdsa != nil {
		info.Key.Key = &services.Key_ECDSASecp256K1{ECDSASecp256K1: key.ecdsa}
	}
	return info
}

package hedera

import (
	"fmt"

	"github.com/hiero-ledger/hiero-sdk-go/v2/proto/services"

	"github.com/dispatcher/dispatcher/sender"
)

// status is the generated type, which unlike the SDK's can print a number that it does not know.
type status = services.ResponseCodeEnum

// atTheDoor classifies a node's precheck, which knows nothing of the sender or the nonce.
func (c *Chain) atTheDoor(n *node, code status) sender.Response {
	response := sender.Response{Outcome: sender.Rejected, Message: fmt.Sprintf("node %s answered %s", n.account, code)}
	unwell := false
	switch code {
	case services.ResponseCodeEnum_OK:
		response = sender.Response{Outcome: sender.Accepted}
	case services.ResponseCodeEnum_DUPLICATE_TRANSACTION:
		response.Outcome = sender.AlreadyKnown
	case services.ResponseCodeEnum_BUSY:
		response.Outcome = sender.PoolFull
	case services.ResponseCodeEnum_PLATFORM_NOT_ACTIVE, services.ResponseCodeEnum_PLATFORM_TRANSACTION_NOT_CREATED,
		services.ResponseCodeEnum_CREATING_SYSTEM_ENTITIES, services.ResponseCodeEnum_WAITING_FOR_LEDGER_ID,
		services.ResponseCodeEnum_INVALID_NODE_ACCOUNT:
		response.Outcome, unwell = sender.Unknown, true
	case services.ResponseCodeEnum_INVALID_TRANSACTION_START:
		response.Outcome, response.Message = sender.Unknown, response.Message+": this machine's clock is ahead"
	case services.ResponseCodeEnum_TRANSACTION_EXPIRED:
		response.Outcome = sender.Stale
	case services.ResponseCodeEnum_INSUFFICIENT_PAYER_BALANCE:
		response.Outcome, response.Message = sender.PayerFunds, fmt.Sprintf("the dispatcher's payer %s is out of funds (%s)", c.config.Payer.account, code)
	case services.ResponseCodeEnum_INSUFFICIENT_GAS:
		response.Outcome, response.Message = sender.Invalid, "intrinsic gas too low: "+response.Message
	case services.ResponseCodeEnum_TRANSACTION_OVERSIZE:
		response.Outcome, response.Message = sender.Invalid, "oversized data: "+response.Message
	case services.ResponseCodeEnum_INVALID_ETHEREUM_TRANSACTION, services.ResponseCodeEnum_INVALID_SOLIDITY_ADDRESS,
		services.ResponseCodeEnum_INVALID_CONTRACT_ID:
		response.Outcome = sender.Invalid
	default:
	}
	n.record(!unwell)
	return response
}

// atConsensus classifies a receipt. Only two statuses prove that the nonce was used. After
// any other the true nonce is read, so the class says only what to do if it was not.
func atConsensus(code status) sender.Response {
	response := sender.Response{Outcome: sender.Rejected, Message: "consensus answered " + code.String(), Bill: sender.BillFee | sender.BillAllowance}
	switch code {
	case services.ResponseCodeEnum_UNKNOWN, services.ResponseCodeEnum_OK:
		return sender.Response{Outcome: sender.Accepted}
	case services.ResponseCodeEnum_SUCCESS:
		return sender.Response{Outcome: sender.Executed, Bill: sender.BillAllowance}
	case services.ResponseCodeEnum_CONTRACT_REVERT_EXECUTED:
		return sender.Response{Outcome: sender.Executed, Bill: response.Bill}
	case services.ResponseCodeEnum_WRONG_NONCE:
		response.Outcome, response.Bill = sender.NonceUsed, sender.BillFee
	case services.ResponseCodeEnum_INSUFFICIENT_PAYER_BALANCE, services.ResponseCodeEnum_INVALID_ACCOUNT_ID:
		response.Outcome, response.Message = sender.InsufficientFunds, "insufficient funds for gas * price + value: "+response.Message
	case services.ResponseCodeEnum_INSUFFICIENT_TX_FEE:
		response.Outcome, response.Message = sender.Underpriced, "max fee per gas less than block base fee: "+response.Message
	case services.ResponseCodeEnum_CONSENSUS_GAS_EXHAUSTED, services.ResponseCodeEnum_THROTTLED_AT_CONSENSUS, services.ResponseCodeEnum_BUSY:
		response.Outcome, response.Bill = sender.PoolFull, sender.BillMost
	case services.ResponseCodeEnum_INVALID_ETHEREUM_TRANSACTION, services.ResponseCodeEnum_WRONG_CHAIN_ID,
		services.ResponseCodeEnum_INSUFFICIENT_GAS, services.ResponseCodeEnum_MAX_GAS_LIMIT_EXCEEDED:
		response.Outcome = sender.Invalid
	default:
	}
	return response
}

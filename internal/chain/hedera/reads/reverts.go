package reads

import (
	"github.com/ethereum/go-ethereum/accounts/abi"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/hiero-ledger/hiero-sdk-go/v2/proto/services"

	"github.com/dispatcher/dispatcher/internal/chain"
	"github.com/dispatcher/dispatcher/mirror"
)

// failureNamedBy reads the two ways in which a system contract reverts: with the bare name of a status, or with its number as a word.
func failureNamedBy(data []byte) (string, bool) {
	number, known := services.ResponseCodeEnum_value[string(data)]
	if len(data) == common.HashLength && !known {
		word := common.Hash(data).Big()
		number = int32(word.Int64())
		known = word.BitLen() < 32 && services.ResponseCodeEnum_name[number] != ""
	}
	status := services.ResponseCodeEnum(number)
	return status.String(), known && status != services.ResponseCodeEnum_OK && status != services.ResponseCodeEnum_SUCCESS
}

// DecodeRevert is chain.DecodeRevert, and also knows the reverts of native tokens and system contracts.
func DecodeRevert(returned string) (reason string, data []byte) {
	reason, data = chain.DecodeRevert(returned)
	if status, ok := failureNamedBy(data); ok {
		return status, data
	}
	return reason, data
}

// reverted always has data, if only "0x": without any, ethers cannot tell a revert from a fault of the node.
func reverted(failure *mirror.CallError) error {
	revert := &nodeError{code: codeReverted, message: "execution reverted", data: hexutil.Encode(failure.Data)}
	if reason, err := abi.UnpackRevert(failure.Data); err == nil {
		revert.message += ": " + reason
	} else if status, ok := failureNamedBy(failure.Data); ok {
		revert.message += ": " + status
	} else if len(failure.Data) == 0 && failure.Detail != "" {
		revert.message += ": " + failure.Detail
	}
	return revert
}

// revertReason allows for an error message that is a status as plain text, and not as hex.
func (e *execution) revertReason() (reason string, data []byte) {
	if reason, data = DecodeRevert(e.ErrorMessage); data != nil {
		return reason, data
	}
	if status, ok := failureNamedBy([]byte(e.ErrorMessage)); ok {
		return status, nil
	}
	return e.Status, nil
}

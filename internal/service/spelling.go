package service

import (
	"cmp"
	"math/big"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/calldata"
	"github.com/dispatcher/dispatcher/internal/erc20"
	"github.com/dispatcher/dispatcher/storage"
)

// spelling is an intent as a request words it. Nothing after intent knows which words were used, so
// policy and the comparison of a repeat cannot differ between them.
type spelling client.EstimateRequest

func (s spelling) intent() (storage.Intent, error) {
	intent := storage.Intent{To: (*common.Address)(s.To), Value: cmp.Or(s.Value.Int(), new(big.Int)), Data: s.Data}
	var err error
	switch {
	case s.Transfer != nil:
		intent.To = (*common.Address)(&s.Transfer.Token)
		intent.Data, err = s.encodeTransfer()
	case s.Call != nil:
		intent.Data, err = s.encodeCall()
	}
	return intent, err
}

// encodeTransfer takes the zero address for a field that was left out, which is how Go and other typed languages send one.
func (s spelling) encodeTransfer() ([]byte, error) {
	var problem string
	switch transfer := s.Transfer; {
	case s.Call != nil:
		problem = "call: cannot be given with transfer"
	case len(s.Data) > 0:
		problem = "data: cannot be given with transfer, which stands in its place"
	case s.To != nil:
		problem = "to: cannot be given with transfer; the payee is transfer.to"
	case s.Value != nil && s.Value.Int().Sign() != 0:
		problem = "value: cannot be given with transfer, since it would go to the token's contract; the amount is transfer.amount"
	case transfer.Token == client.Address{}:
		problem = "transfer.token: is required, and cannot be the zero address"
	case transfer.To == client.Address{}:
		problem = "transfer.to: is required, and cannot be the zero address"
	case transfer.To == transfer.Token:
		problem = "transfer.to: is the token's own contract, where tokens are usually lost; use call if you mean it"
	case transfer.Amount == nil:
		problem = "transfer.amount: is required, in the token's smallest unit"
	default:
		return erc20.Transfer.Call(erc20.Word(common.Address(transfer.To)), common.BigToHash(transfer.Amount.Int())), nil
	}
	return nil, Refusef(client.InvalidRequest, "%s", problem)
}

func (s spelling) encodeCall() ([]byte, error) {
	switch {
	case len(s.Data) > 0:
		return nil, Refusef(client.InvalidRequest, "data: cannot be given with call, which stands in its place")
	case s.To == nil || *s.To == client.Address{}:
		return nil, Refusef(client.InvalidRequest, "to: is required with call, and cannot be the zero address")
	}
	signature, err := calldata.Parse(s.Call.Signature)
	if err != nil {
		return nil, Refusef(client.InvalidRequest, "call.signature: %s", err)
	}
	data, err := signature.Encode(s.Call.Args)
	if err != nil {
		return nil, Refusef(client.InvalidRequest, "call.%s", err)
	}
	return data, nil
}

// renderTransfer is nil for a transferFrom, which moves another's tokens, and whose selector ERC-721 shares.
func renderTransfer(intent storage.Intent) *client.Transfer {
	payment, paysTokens := intent.TokenPayment()
	if !paysTokens || payment.Method != erc20.Transfer {
		return nil
	}
	return &client.Transfer{Token: client.Address(*intent.To), To: client.Address(payment.Recipient), Amount: client.NewWei(payment.Amount)}
}

// renderTransfers leaves out ERC-721's Transfer, which has the same first topic and a fourth.
func renderTransfers(logs []storage.Log) (transfers []client.LoggedTransfer) {
	for _, log := range logs {
		if len(log.Topics) == 3 && log.Topics[0] == erc20.TransferTopic && len(log.Data) == common.HashLength {
			transfers = append(transfers, client.LoggedTransfer{
				Token:  client.Address(log.Address),
				From:   client.Address(common.BytesToAddress(log.Topics[1][:])),
				To:     client.Address(common.BytesToAddress(log.Topics[2][:])),
				Amount: client.NewWei(new(big.Int).SetBytes(log.Data)),
			})
		}
	}
	return transfers
}

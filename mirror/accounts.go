package mirror

import (
	"context"
	"math/big"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/ethereum/go-ethereum/common"
)

// Account is an account or a contract, as the mirror last saw it.
type Account struct {
	// ID has the form 0.0.1001.
	ID            string
	EthereumNonce uint64
	// Balance is in tinybar.
	Balance                      int64
	ReceiverSigRequired, Deleted bool
	// Key is empty for a hollow account. Type is ED25519, ECDSA_SECP256K1 or ProtobufEncoded, and Key is hex.
	Key        struct{ Type, Key string }
	EVMAddress common.Address

	balanceAt Timestamp
}

// LongZero is the account's number as an address, by which results name their sender.
func (a Account) LongZero() common.Address {
	number, _ := strconv.ParseInt(a.ID[strings.LastIndex(a.ID, ".")+1:], 10, 64)
	return common.BigToAddress(big.NewInt(number))
}

// accountName admits ids, aliases and addresses, and nothing that would change the request's path.
var accountName = regexp.MustCompile(`^(\d+\.){0,2}[0-9A-Za-z]+$`)

// Account reads an account by its id or its EVM address. One that was never created is ErrNotFound.
func (c *Client) Account(ctx context.Context, idOrAddress string) (Account, error) {
	return c.account(ctx, idOrAddress, setFreshly(url.Values{}, "limit", 1))
}

func (c *Client) account(ctx context.Context, idOrAddress string, query url.Values) (Account, error) {
	query.Set("transactions", "false")
	if !accountName.MatchString(idOrAddress) {
		return Account{}, c.errorf("an account is named by an id such as 0.0.1001, or by an EVM address")
	}
	wire, err := get[struct {
		ID      string `json:"account"`
		Nonce   uint64 `json:"ethereum_nonce"`
		Balance struct {
			Balance   int64     `json:"balance"`
			Timestamp Timestamp `json:"timestamp"`
		} `json:"balance"`
		ReceiverSigRequired bool `json:"receiver_sig_required"`
		Deleted             bool `json:"deleted"`
		Key                 struct {
			Type string `json:"_type"`
			Key  string `json:"key"`
		} `json:"key"`
		EVMAddress hexBytes `json:"evm_address"`
	}](ctx, c, "accounts/"+idOrAddress, query)
	if err != nil {
		return Account{}, err
	}
	if wire.ID == "" {
		return Account{}, c.errorf("the reply is not an account")
	}
	return Account{
		ID: wire.ID, EthereumNonce: wire.Nonce, Balance: wire.Balance.Balance, balanceAt: wire.Balance.Timestamp,
		ReceiverSigRequired: wire.ReceiverSigRequired, Deleted: wire.Deleted,
		Key: struct{ Type, Key string }(wire.Key), EVMAddress: common.BytesToAddress(wire.EVMAddress),
	}, nil
}

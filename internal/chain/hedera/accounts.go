package hedera

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/hiero-ledger/hiero-sdk-go/v2/proto/services"

	"github.com/dispatcher/dispatcher/internal/amount"
	"github.com/dispatcher/dispatcher/internal/anonymous"
	"github.com/dispatcher/dispatcher/internal/chain"
	"github.com/dispatcher/dispatcher/mirror"
	"github.com/dispatcher/dispatcher/sender"
)

const (
	// recent is how old a mirror's answer may be for a precheck. The mirror itself lags more.
	recent            = time.Second
	maxCachedAccounts = 10_000
	// maxQueryTinybar is far above what a query costs, and keeps a node from naming its price.
	maxQueryTinybar = 10_000_000
)

func wei(tinybar int64) *big.Int {
	return new(big.Int).Mul(big.NewInt(tinybar), big.NewInt(amount.WeiPerTinybar))
}

type cachedAccount struct {
	mirror.Account
	readAt time.Time
}

// account returns the zero Account for an address that was never funded.
func (c *Chain) account(ctx context.Context, address common.Address, maxAge time.Duration) (mirror.Account, error) {
	if maxAge == 0 {
		return c.readAccount(ctx, address)
	}
	if cached, ok := c.accounts.Get(address); ok && time.Since(cached.readAt) < maxAge {
		return cached.Account, nil
	}
	// A burst shares one read, and its deadline, unless a configured sender would wait behind anonymous clients.
	deadline, _ := ctx.Deadline()
	read := c.accountReads.DoChan(fmt.Sprint(address, anonymous.Is(ctx)), func() (any, error) {
		ctx := context.WithoutCancel(ctx)
		if anonymous.Is(ctx) && !deadline.IsZero() {
			var cancel context.CancelFunc
			ctx, cancel = context.WithDeadline(ctx, deadline)
			defer cancel()
		}
		return c.readAccount(ctx, address)
	})
	select {
	case result := <-read:
		return result.Val.(mirror.Account), result.Err
	case <-ctx.Done():
		return mirror.Account{}, ctx.Err()
	}
}

func (c *Chain) readAccount(ctx context.Context, address common.Address) (mirror.Account, error) {
	account, err := c.mirror.Account(ctx, address.Hex())
	if err != nil && !errors.Is(err, mirror.ErrNotFound) {
		return account, err
	}
	c.accounts.Add(address, cachedAccount{account, time.Now()})
	return account, nil
}

// Account implements actors.Chain.
func (c *Chain) Account(ctx context.Context, address common.Address, read sender.ReadAccount) (sender.Account, error) {
	seen, err := c.account(ctx, address, 0)
	if err != nil {
		return sender.Account{}, err
	}
	account := sender.Account{Latest: seen.EthereumNonce, Pending: seen.EthereumNonce}
	if read.Full {
		account.Balance = wei(seen.Balance)
	}
	if read.NoOpGas {
		if account.NoOpGas, err = chain.NoOpGas(ctx, address, c.Gas); err != nil {
			return sender.Account{}, err
		}
	}
	if read.Exact {
		nonce, response := c.trueNonce(ctx, address, seen.ID, read.Node)
		if account.Exact = response.Outcome == sender.Accepted; account.Exact {
			account.Pending = nonce
		} else {
			account.WhyNotExact = response
		}
	}
	return account, nil
}

// trueNonce asks a consensus node, for a fee. The response is Accepted when it has answered.
func (c *Chain) trueNonce(ctx context.Context, address common.Address, accountID, preferred string) (uint64, sender.Response) {
	if c.config.Payer == nil {
		return 0, sender.Response{Outcome: sender.Rejected, Message: errReadOnly.Error()}
	}
	n, err := c.network.choose(preferred)
	if err != nil {
		return 0, sender.Response{Message: err.Error()}
	}
	// The mirror may not show a new account yet, and a node knows it by its address.
	asked := &services.AccountID{ShardNum: int64(n.id.Shard), RealmNum: int64(n.id.Realm), Account: &services.AccountID_Alias{Alias: address[:]}}
	if id, err := parseAccount(accountID); err == nil {
		asked = accountProto(id)
	}
	var cost uint64
	var answer *services.CryptoGetInfoResponse
	for _, kind := range []services.ResponseType{services.ResponseType_COST_ANSWER, services.ResponseType_ANSWER_ONLY} {
		if cost > maxQueryTinybar {
			return 0, sender.Response{Message: fmt.Sprintf("node %s asks %d tinybar for a query, limit %d", n.account, cost, maxQueryTinybar)}
		}
		header := &services.QueryHeader{ResponseType: kind}
		if header.Payment, err = c.config.Payer.payment(ctx, c.config.Payer.newID(), n.id, int64(cost)); err != nil {
			return 0, unsigned(ctx, err)
		}
		reply, err := ask(ctx, n, n.accounts.GetAccountInfo, &services.Query{Query: &services.Query_CryptoGetInfo{
			CryptoGetInfo: &services.CryptoGetInfoQuery{Header: header, AccountID: asked},
		}})
		if err != nil {
			return 0, sender.Response{Message: err.Error()}
		}
		answer = reply.GetCryptoGetInfo()
		code := answer.GetHeader().GetNodeTransactionPrecheckCode()
		if code == services.ResponseCodeEnum_INVALID_ACCOUNT_ID && accountID == "" {
			return 0, sender.Response{Outcome: sender.Accepted}
		}
		if response := c.atTheDoor(n, code); response.Outcome != sender.Accepted {
			return 0, response
		}
		cost = answer.GetHeader().GetCost()
	}
	if answer.GetAccountInfo() == nil {
		return 0, sender.Response{Message: fmt.Sprintf("node %s gave no account", n.account)}
	}
	return uint64(answer.GetAccountInfo().GetEthereumNonce()), sender.Response{Outcome: sender.Accepted}
}

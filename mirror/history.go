package mirror

import (
	"context"
	"errors"
	"net/url"
	"time"
)

const (
	// snapshotInterval is how often the mirror records every balance.
	snapshotInterval = Timestamp(15 * time.Minute)
	// maxHistoryPages bounds what one question about the past may cost.
	maxHistoryPages = 5
)

// NonceAt works out an account's nonce at a moment, since the mirror keeps no history of nonces:
// it is that of the next Ethereum transaction that the account executed, or else the current one.
// For a contract it is always the current one.
func (c *Client) NonceAt(ctx context.Context, idOrAddress string, at Timestamp) (uint64, error) {
	// The account is read first, so that whatever has moved its nonce is in the list.
	account, err := c.Account(ctx, idOrAddress)
	if err != nil || account.EthereumNonce == 0 {
		return 0, err
	}
	nonce := account.EthereumNonce
	query := url.Values{"from": {account.ID}, "timestamp": {"gt:" + at.String()}, "order": {"asc"}, "hbar": {"false"}}
	err = walk(ctx, c, "contracts/results", "results", query, maxHistoryPages, func(row *wireResult) bool {
		if result := row.result(); result.UsedNonce() {
			nonce = result.Nonce
			return false
		}
		return true
	})
	if err != nil {
		return 0, err
	}
	return nonce, nil
}

// ProvedNonce is one past the nonce of the newest transaction that the mirror lists as executed by the account, or else 0.
// The account's own figure is copied from records, and has been wrong.
func (c *Client) ProvedNonce(ctx context.Context, accountID string) (nonce uint64, err error) {
	const maxLookedAt = 100
	seen := 0
	err = c.WalkResultsFrom(ctx, accountID, 0, func(result Result) bool {
		if result.UsedNonce() {
			nonce = result.Nonce + 1
		}
		seen++
		return nonce == 0 && seen < maxLookedAt
	})
	return nonce, err
}

// BalanceAt reads an account's balance, in tinybar, at a moment. It is exact if the account's later
// transactions number at most 500 and end within 15 minutes. Otherwise it is the mirror's
// own figure, which may come from a snapshot up to 15 minutes older.
func (c *Client) BalanceAt(ctx context.Context, idOrAddress string, at Timestamp) (int64, error) {
	account, err := c.Account(ctx, idOrAddress)
	if err != nil || account.balanceAt != 0 && account.balanceAt <= at {
		return account.Balance, err
	}
	if account.balanceAt != 0 && account.balanceAt-at <= snapshotInterval {
		balance, err := c.undoTransfers(ctx, account, at)
		if !errors.Is(err, ErrTooLarge) && !errors.Is(err, ErrNotFound) {
			return balance, err
		}
	}
	account, err = c.account(ctx, idOrAddress, url.Values{"timestamp": {"lte:" + at.String()}})
	return account.Balance, err
}

func (c *Client) undoTransfers(ctx context.Context, account Account, after Timestamp) (int64, error) {
	type transaction struct {
		Transfers []struct {
			Account string `json:"account"`
			Amount  int64  `json:"amount"`
		} `json:"transfers"`
	}
	query := between(after, account.balanceAt)
	query.Set("account.id", account.ID)
	balance := account.Balance
	err := walk(ctx, c, "transactions", "transactions", query, maxHistoryPages, func(row *transaction) bool {
		for _, transfer := range row.Transfers {
			if transfer.Account == account.ID {
				balance -= transfer.Amount
			}
		}
		return true
	})
	if err != nil {
		return 0, err
	}
	return balance, nil
}

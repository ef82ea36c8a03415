package hedera

import (
	"encoding/base32"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/ethereum/go-ethereum/common"
)

type accountView struct {
	Account             string            `json:"account"`
	Alias               *string           `json:"alias"`
	AutoRenewPeriod     int64             `json:"auto_renew_period"`
	Balance             balanceView       `json:"balance"`
	Created             timestamp         `json:"created_timestamp"`
	DeclineReward       bool              `json:"decline_reward"`
	Deleted             bool              `json:"deleted"`
	EthereumNonce       int64             `json:"ethereum_nonce"`
	EVMAddress          common.Address    `json:"evm_address"`
	Expiry              timestamp         `json:"expiry_timestamp"`
	Key                 *keyView          `json:"key"`
	MaxAssociations     int               `json:"max_automatic_token_associations"`
	Memo                string            `json:"memo"`
	PendingReward       int64             `json:"pending_reward"`
	ReceiverSigRequired bool              `json:"receiver_sig_required"`
	StakedAccount       null              `json:"staked_account_id"`
	StakedNode          null              `json:"staked_node_id"`
	StakePeriodStart    null              `json:"stake_period_start"`
	Transactions        []transactionView `json:"transactions"`
	Links               links             `json:"links"`
}

type balanceView struct {
	Balance   int64     `json:"balance"`
	Timestamp timestamp `json:"timestamp"`
	Tokens    none      `json:"tokens"`
}

type keyView struct {
	Type string `json:"_type"`
	Key  string `json:"key"`
}

func (n *Network) getAccount(q *request) (accountView, *failure) {
	if e := q.pathEntity(n.ledger, "idOrAliasOrEvmAddress", q.head.to); e != nil && n.importer.stale[e.address] != nil {
		q.head = n.importer.stale[e.address]
		n.stats.StalledReads++
	}
	times, p := q.times(), q.paging("desc")
	e := q.pathEntity(n.ledger, "idOrAliasOrEvmAddress", times.high)
	if e == nil || e.isToken() {
		return accountView{}, notFound()
	}
	held := e.holdings.version(times.high)
	view := accountView{
		Account:             e.id(),
		AutoRenewPeriod:     autoRenewSeconds,
		Balance:             balanceView{Balance: held.value.balance, Timestamp: timestamp(max(held.since, e.created))},
		Created:             timestamp(e.created),
		EthereumNonce:       n.mirrorNonce(e, q.head),
		EVMAddress:          e.address,
		Expiry:              timestamp(e.created + autoRenewSeconds*1e9),
		Key:                 showKey(e, times.high),
		ReceiverSigRequired: e.receiverSigRequired,
		Transactions:        []transactionView{},
	}
	if e.address != longZero(e.number) {
		view.Alias = new(base32.StdEncoding.EncodeToString(e.address[:]))
	}
	if e.associatesFreely() {
		view.MaxAssociations = -1
	}
	kind := q.values.Get("transactiontype")
	if q.flag("transactions", true) && (kind == "" || strings.EqualFold(kind, ethereumTransaction)) {
		taken := page(p, n.stream.between(times), func(r *record) bool {
			return r.payer == e || slices.ContainsFunc(r.transfers, func(t transfer) bool { return t.account == e })
		})
		view.Transactions, view.Links = list(p, taken, showTransaction, afterRecord)
	}
	return view, nil
}

// mirrorNonce ignores any timestamp, because the real mirror keeps no history of nonces.
func (n *Network) mirrorNonce(e *entity, head *block) int64 {
	nonce := e.holdings.at(head.to).nonce
	if s := n.importer.skews[e.address]; nonce <= s.through {
		return max(int64(nonce)+s.delta, 0)
	}
	return int64(nonce)
}

func showKey(e *entity, at int64) *keyView {
	switch {
	case e.key.ed25519 != nil:
		return &keyView{"ED25519", hex.EncodeToString(e.key.ed25519)}
	case e.key.ecdsa != nil && e.keySince <= at:
		return &keyView{"ECDSA_SECP256K1", hex.EncodeToString(e.key.ecdsa)}
	}
	return nil
}

type balancesView struct {
	Timestamp *timestamp       `json:"timestamp"`
	Balances  []accountBalance `json:"balances"`
	Links     links            `json:"links"`
}

type accountBalance struct {
	Account string `json:"account"`
	Balance int64  `json:"balance"`
	Tokens  none   `json:"tokens"`
}

func (n *Network) listBalances(q *request) (view balancesView, _ *failure) {
	at, p, amounts := q.times().high, q.paging("desc"), q.span("account.balance", parseNumber)
	named := within(n.ledger.entities, q.span("account.id", n.ledger.parseEntity), func(e *entity) int64 { return e.number })
	taken := page(p, named, func(e *entity) bool { return !e.isToken() && e.created <= at && amounts.has(e.holdings.at(at).balance) })
	view.Balances, view.Links = list(p, taken,
		func(e *entity) accountBalance {
			return accountBalance{Account: e.id(), Balance: e.holdings.at(at).balance}
		},
		func(e *entity) cursor { return cursor{name: "account.id", last: e.id()} })
	if len(taken) > 0 {
		view.Timestamp = new(timestamp(at))
	}
	return view, nil
}

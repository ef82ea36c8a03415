package hedera

import (
	"cmp"
	"encoding/base64"
	"slices"
	"strconv"
	"time"
)

const ethereumTransaction = "ETHEREUMTRANSACTION"

type transactionsView struct {
	Transactions []transactionView `json:"transactions"`
}

type transactionView struct {
	Bytes          null           `json:"bytes"`
	ChargedFee     int64          `json:"charged_tx_fee"`
	Consensus      timestamp      `json:"consensus_timestamp"`
	Entity         *string        `json:"entity_id"`
	MaxFee         string         `json:"max_fee"`
	Memo           string         `json:"memo_base64"`
	Name           string         `json:"name"`
	NFTTransfers   none           `json:"nft_transfers"`
	Node           string         `json:"node"`
	Nonce          int            `json:"nonce"`
	Parent         null           `json:"parent_consensus_timestamp"`
	Result         string         `json:"result"`
	Scheduled      bool           `json:"scheduled"`
	StakingRewards none           `json:"staking_reward_transfers"`
	TokenTransfers none           `json:"token_transfers"`
	Hash           []byte         `json:"transaction_hash"`
	ID             string         `json:"transaction_id"`
	Transfers      []transferView `json:"transfers"`
	ValidDuration  string         `json:"valid_duration_seconds"`
	ValidStart     timestamp      `json:"valid_start_timestamp"`
}

type transferView struct {
	Account    string `json:"account"`
	Amount     int64  `json:"amount"`
	IsApproval bool   `json:"is_approval"`
}

func (n *Network) getTransaction(q *request) (view transactionsView, _ *failure) {
	id, valid := parseTransactionID(q.PathValue("id"))
	q.require(valid, "transactionId")
	// There are no child or scheduled transactions here.
	if q.span("nonce", parseNumber).has(0) && !q.flag("scheduled", false) {
		for _, r := range q.imported(n.stream.byID[id]) {
			view.Transactions = append(view.Transactions, showTransaction(r))
		}
	}
	if len(view.Transactions) == 0 {
		return view, notFound()
	}
	return view, nil
}

// imported leaves out the records that the mirror has yet to see.
func (q *request) imported(records []*record) []*record {
	return within(records, span{0, q.head.to}, func(r *record) int64 { return r.at })
}

func showTransaction(r *record) transactionView {
	view := transactionView{
		ChargedFee:    r.fee,
		Consensus:     timestamp(r.at),
		Entity:        optionalID(r.target),
		MaxFee:        strconv.FormatUint(r.maxFee, 10),
		Memo:          base64.StdEncoding.EncodeToString([]byte(r.memo)),
		Name:          ethereumTransaction,
		Node:          r.node.id(),
		Result:        statusName(r.status),
		Hash:          r.hash[:],
		ID:            r.id.String(),
		Transfers:     []transferView{},
		ValidDuration: strconv.Itoa(int(r.duration / time.Second)),
		ValidStart:    timestamp(r.id.validStart),
	}
	byAccount := func(a, b transfer) int { return cmp.Compare(a.account.number, b.account.number) }
	for _, t := range slices.SortedFunc(slices.Values(r.transfers), byAccount) {
		if t.tinybar != 0 {
			view.Transfers = append(view.Transfers, transferView{Account: t.account.id(), Amount: t.tinybar})
		}
	}
	return view
}

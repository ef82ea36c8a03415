package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/amount"
	"github.com/dispatcher/dispatcher/internal/cli/payout"
)

// maxTransfersShown keeps a contract that logs thousands from burying the rest.
const maxTransfersShown = 10

func (s session) printOperation(t *table, o client.Operation) {
	t.row("id", o.ID)
	t.row("state", string(o.State))
	t.row("verdict", string(o.Verdict))
	for _, row := range [][2]string{
		{"reason", o.Reason}, {"cancelling", o.Cancelling}, {"detail", o.Detail}, {"retry of", o.RetryOf}, {"replaces", o.Replaces}, {"replaced by", o.ReplacedBy},
		{"after", strings.Join(o.After, ", ")}, {"after state", string(o.AfterState)}, {"speed", string(o.Speed)},
	} {
		if row[1] != "" {
			t.row(row[0], row[1])
		}
	}
	if o.Superseded {
		t.row("superseded", supersededMeaning)
	}
	if len(o.WaitingFor) > 0 && !o.Final {
		t.row("waiting for", strings.Join(o.WaitingFor, ", "))
	}
	if o.DisplacedBy != nil {
		t.row("displaced by", o.DisplacedBy.Hex())
	}
	if o.PaidBy != nil {
		t.row("paid by", o.PaidBy.Hex())
	}
	if !o.Deadline.IsZero() {
		t.row("deadline", o.Deadline.Format(time.RFC3339))
	}
	t.row("chain", fmt.Sprint(o.ChainID))
	if o.Group != "" {
		t.row("group", o.Group)
	}
	t.row("from", cmp.Or(addressCell(o.From), "-"))
	if o.Expired {
		printShortRecord(t, o)
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), labelPatience)
	defer cancel()
	assets := s.assets()
	if o.Message != nil {
		assets.printMessage(ctx, t, o)
		return
	}
	assets.printIntent(ctx, t, o)
	t.row("nonce", orDash(o.Nonce))
	t.row("created", o.CreatedAt.Format(time.RFC3339))
	t.row("caller", cmp.Or(o.Caller, "-"))
	if len(o.Metadata) > 0 {
		t.row("metadata", string(o.Metadata))
	}
	for _, attempt := range o.Attempts {
		t.row(attempt.Kind, fmt.Sprintf("%s at up to %s", attempt.Hash, amount.Gwei(attempt.MaxFeePerGas.Int())))
	}
	for _, act := range o.Acts {
		t.row("asked for", fmt.Sprintf("a %s, by %s at %s", act.Kind, act.Caller, act.At.Format(time.RFC3339)))
	}
	if o.Receipt != nil {
		assets.printReceipt(ctx, t, o)
	}
}

func (a assets) printIntent(ctx context.Context, t *table, o client.Operation) {
	if o.Transfer == nil {
		t.row("to", orDash(o.To))
	} else {
		asked, _ := a.paymentOf(ctx, o) // base units will do
		t.row("payee", o.Transfer.To.String())
		t.row("token", o.Transfer.Token.String())
		t.row("amount", asked.describe(o.Verdict))
	}
	if o.Transfer == nil || o.Value.Int().Sign() != 0 {
		t.row("value", a.session.coins(o.ChainID, o.Value))
	}
	if len(o.Data) > 0 {
		t.row("data", fmt.Sprintf("%d bytes, beginning 0x%.4x", len(o.Data), []byte(o.Data)))
	}
}

func (p payment) describe(verdict client.Verdict) string {
	if verdict == client.VerdictNever {
		return p.asset.format(p.units) + ", not paid"
	}
	return p.asset.format(p.units)
}

func (a assets) printReceipt(ctx context.Context, t *table, o client.Operation) {
	r := o.Receipt
	t.row("mined", fmt.Sprintf("%s in block %d, status %d, at %s", r.Hash, r.BlockNumber, r.Status, r.BlockTime.UTC().Format(time.RFC3339)))
	t.row("fee", a.session.coins(o.ChainID, r.Fee))
	if r.ContractAddress != nil && r.Status == 1 {
		t.row("contract", r.ContractAddress.String())
	}
	for _, logged := range r.Transfers[:min(len(r.Transfers), maxTransfersShown)] {
		token, _ := a.token(ctx, o.ChainID, logged.Token) // base units will do
		t.row("logged", fmt.Sprintf("%s of %s, from %s to %s", token.format(logged.Amount.Int()), logged.Token, logged.From, logged.To))
	}
	if more := len(r.Transfers) - maxTransfersShown; more > 0 {
		t.row("logged", fmt.Sprintf("%d more transfers, which --json shows", more))
	}
	if delivery, known := payout.DeliveryOf(o); known && delivery.Logged && delivery.Arrived.Cmp(delivery.Asked) != 0 {
		t.row("arrived", fmt.Sprintf("%s for %s, in the token's smallest unit", delivery.Arrived, delivery.Asked))
	}
}

func printShortRecord(t *table, o client.Operation) {
	t.row("nonce", orDash(o.Nonce))
	t.row("final", o.FinalAt.Format(time.RFC3339))
	if o.Receipt != nil {
		t.row("mined", o.Receipt.Hash.Hex())
	}
	t.row("expired", "only this short record is kept")
}

func (s session) printOperations(t *table, page client.Page) {
	ctx, cancel := context.WithTimeout(context.Background(), labelPatience)
	defer cancel()
	assets := s.assets()
	t.row("ID", "STATE", "VERDICT", "CHAIN", "FROM", "NONCE", "TO", "VALUE", "CREATED", "PAYEE", "AMOUNT", "FEE", "BLOCK TIME", "GROUP")
	for _, o := range page.Operations {
		known := []string{o.ID, string(o.State), string(o.Verdict), fmt.Sprint(o.ChainID), cmp.Or(addressCell(o.From), "-"), orDash(o.Nonce), orDash(o.To)}
		if o.Expired {
			t.row(append(known, "-", "expired", "-", "-", "-", "-", cmp.Or(o.Group, "-"))...)
			continue
		}
		if o.Message != nil {
			spender, amount := assets.grantCells(ctx, o)
			t.row(append(known, "-", o.CreatedAt.Format(time.RFC3339), spender, amount, "-", "-", "-")...)
			continue
		}
		asked, _ := assets.paymentOf(ctx, o) // base units will do
		fee, blockTime := "-", "-"
		if o.Receipt != nil {
			fee = s.coins(o.ChainID, o.Receipt.Fee)
			blockTime = o.Receipt.BlockTime.UTC().Format(time.RFC3339)
		}
		t.row(append(known, s.coins(o.ChainID, o.Value), o.CreatedAt.Format(time.RFC3339), orDash(asked.payee), asked.describe(o.Verdict), fee, blockTime, cmp.Or(o.Group, "-"))...)
	}
}

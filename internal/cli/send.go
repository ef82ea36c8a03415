package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/amount"
)

// SendCommand is `dispatcher send`.
type SendCommand struct {
	ID           *string         `name:"id" xor:"id" help:"Names the payment, and makes the command safe to repeat."`
	NewID        bool            `name:"new-id" xor:"id" help:"Make up an id, and print it. Every run then pays."`
	To           *client.Address `placeholder:"ADDRESS" help:"The recipient. Leave it out to deploy --data."`
	Value        amountFlag      `xor:"amount" placeholder:"AMOUNT" help:"Such as 0.5ether, 2gwei or 3hbar. Only 0 needs no unit."`
	Amount       *string         `xor:"amount" placeholder:"AMOUNT" help:"With --erc20, a number of tokens such as 12.5. Without, the same as --value."`
	Data         hexutil.Bytes   `placeholder:"0x..." help:"Call data."`
	Call         *string         `placeholder:"SIGNATURE" help:"A function of --to, such as 'deposit(uint256)', in place of --data."`
	Arg          []string        `sep:"none" placeholder:"VALUE" help:"One for each parameter of --call. Write an array or a tuple as JSON, and a negative number as --arg=-5."`
	Gas          uint64          `help:"The gas limit. It is estimated by default."`
	MaxFeePerGas ceilingFlag     `placeholder:"AMOUNT" help:"A ceiling below the chain's, such as 30gwei."`
	Deadline     deadlineFlag    `placeholder:"TIME" help:"Cancel it unless it is included by then: RFC 3339, or a duration from now such as 10m."`
	RetryOf      string          `placeholder:"ID" help:"The final operation that this one repeats. Each has at most one retry."`
	Speed        string          `enum:",slow,normal,fast" default:"" help:"The tip, and how soon it is bumped: slow, normal or fast."`
	After        []string        `sep:"none" xor:"ties" placeholder:"ID" help:"Wait without a nonce until this operation has succeeded. It can be repeated."`
	AfterState   string          `enum:",final,included" default:"" help:"How far those of --after must come: final, the default, or included, which trusts that no reorg undoes them."`
	Replaces     *string         `xor:"ties" placeholder:"ID" help:"Take the nonce of this operation, which is not yet included. At most one of the two runs."`
	Metadata     string          `placeholder:"JSON" help:"Echoed with the operation."`
	Wait         string          `enum:"none,sent,included,final" default:"included" help:"What to wait for: ${enum}."`
	waitFlags
	payoutFlags
	remote
}

type amountFlag struct {
	wei  *client.Wei
	unit string
}

func (a *amountFlag) UnmarshalText(text []byte) error {
	wei, unit, err := amount.ParseWithUnit(string(text))
	a.wei, a.unit = client.NewWei(wei), unit
	return err
}

type ceilingFlag struct{ wei *client.Wei }

func (c *ceilingFlag) UnmarshalText(text []byte) error {
	wei, err := amount.ParseCeiling(string(text))
	c.wei = client.NewWei(wei)
	return err
}

type deadlineFlag struct{ time time.Time }

func (d *deadlineFlag) UnmarshalText(text []byte) error {
	if ahead, err := time.ParseDuration(string(text)); err == nil {
		d.time = time.Now().Add(ahead)
	} else if d.time.UnmarshalText(text) != nil {
		return fmt.Errorf("%q is not a time such as 2026-01-05T10:00:00Z or 10m", text)
	}
	return nil
}

// Validate is called by the parser.
func (c SendCommand) Validate() error {
	if c.File == "" && c.ID == nil && !c.NewID {
		return errors.New("give --id with a name for this payment, so that running the command again cannot pay twice. Or give --new-id, with which every run pays")
	}
	if c.From == nil && !c.NewID && !c.DryRun {
		return errors.New("give --from with the sender's name or address, or a group's name. An id protects only under one sender, so it must not be whichever the caller has today")
	}
	if c.AfterState != "" && c.After == nil {
		return errors.New("--after-state: needs --after")
	}
	// An unset shell variable must not turn a replacement into a second payment.
	if slices.Contains(c.After, "") || c.Replaces != nil && *c.Replaces == "" {
		return errors.New("--after and --replaces: need an id, and one is empty")
	}
	if c.File == "" && c.ERC20 != nil {
		if err := c.checkTransfer(); err != nil {
			return err
		}
	}
	_, badValue := c.coinValue()
	_, badCall := c.call()
	return cmp.Or(badValue, badCall)
}

// Run is called by the parser.
func (c SendCommand) Run(ctx context.Context) error {
	// Validate has refused their errors.
	c.Value, _ = c.coinValue()
	call, _ := c.call()
	request := client.SubmitRequest{
		ID: "cli-" + rand.Text(), To: c.To, Value: c.Value.wei, Data: c.Data, Call: call, Gas: c.Gas, MaxFeePerGas: c.MaxFeePerGas.wei,
		Deadline: c.Deadline.time, RetryOf: c.RetryOf, Speed: client.Speed(c.Speed), After: c.After, AfterState: client.Wait(c.AfterState), Replaces: orEmpty(c.Replaces),
		Metadata: json.RawMessage(c.Metadata), Wait: c.asWait(c.Wait), WaitTimeout: client.Duration(c.WaitTimeout),
	}
	if c.ID != nil {
		request.ID = *c.ID
	}
	if c.Metadata != "" && !json.Valid(request.Metadata) {
		return errors.New(`--metadata: expected JSON, such as '{"invoice": 17}'`)
	}
	if c.File != "" {
		return c.pay(ctx, request)
	}
	if c.needFile() {
		return errors.New("--sheet, --column, --batch, --results and --dry-run need --file, and --unit needs that or --erc20")
	}
	return c.run(ctx, c.WaitTimeout, func(ctx context.Context, s session) error {
		from, err := s.only("several senders could send this")
		if err != nil {
			return err
		}
		if _, fits := coinOf(from).Places(c.Value.unit); !fits && c.Value.unit != "" {
			return fmt.Errorf("--value: chain %d pays in %s, not %s", from.ChainID, coinOf(from), c.Value.unit)
		}
		if c.ERC20 != nil {
			request.To = nil
			if request.Transfer, err = c.transfer(ctx, s, from.ChainID); err != nil {
				return err
			}
		}
		if c.NewID {
			// Printed first, so that it is known even if this command is killed.
			fmt.Fprintf(os.Stderr, "To repeat this without paying twice, give --id %s in place of --new-id, and --from %s\n", request.ID, fromOf(from))
		}
		operation, err := s.sender(from).Submit(ctx, request)
		if refusal, refused := errors.AsType[*client.Error](err); err != nil && (!refused || refusal.Code == client.Unavailable) {
			return exitOpen.errorf("%w\nIt may still be paid: run the command again with --id %q and --from %s", err, request.ID, fromOf(from))
		}
		if err != nil {
			return err
		}
		return cmp.Or(show(c.JSON, operation, s.printOperation), checkOutcome(c.Wait, operation))
	})
}

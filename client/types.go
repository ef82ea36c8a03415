package client

import (
	"encoding/json"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
)

// State is how far an operation has come. Later versions may add states, so go by Operation.Final.
type State string

// The states of an operation.
const (
	// StateWaiting has no nonce yet: it waits for its predecessors, for a member of its group, or for a top-up.
	StateWaiting   State = "waiting"
	StateReserved  State = "reserved"
	StateSent      State = "sent"
	StateIncluded  State = "included"
	StateSucceeded State = "succeeded"
	StateReverted  State = "reverted"
	// StateCancelled and StateDisplaced mean that the operation did not run, and cannot. Another transaction may have: see PaidBy.
	StateCancelled State = "cancelled"
	StateDisplaced State = "displaced"
	// StateNoTransfer is a token's transfer that ran with status 1, for which the token logged no Transfer.
	StateNoTransfer State = "no_transfer"
	// StateSigned is the record of a signed message, which is no transaction. It is final, and its verdict stays open.
	StateSigned State = "signed"
)

// Verdict is what a caller may conclude of an operation. Once it is paid or never, it stays so.
type Verdict string

// The verdicts. In doubt it is open, which a final operation can be too.
const (
	VerdictPaid  Verdict = "paid"
	VerdictNever Verdict = "never"
	VerdictOpen  Verdict = "open"
)

// Wait delays a reply until the operation has come that far, or the wait has timed out.
type Wait string

// What a request can wait for.
const (
	WaitSent     Wait = "sent"
	WaitIncluded Wait = "included"
	WaitFinal    Wait = "final"
)

// Speed sets an operation's tip, and how soon it is bumped.
type Speed string

// The speeds. The default is normal.
const (
	SpeedSlow   Speed = "slow"
	SpeedNormal Speed = "normal"
	SpeedFast   Speed = "fast"
)

// Duration is written as Go writes it, such as "30s".
type Duration time.Duration

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(time.Duration(d).String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	*d = Duration(parsed)
	return err
}

// DefaultWaitTimeout applies when a request sets Wait and no WaitTimeout.
const DefaultWaitTimeout = 30 * time.Second

// SubmitRequest asks for an operation. To, Value, Data, After and Replaces are its intent.
type SubmitRequest struct {
	// ID is 1 to 128 characters. The same ID and intent always give the same operation.
	ID string `json:"id"`
	// To is nil to deploy Data as a contract.
	To    *Address      `json:"to,omitempty"`
	Value *Wei          `json:"value,omitempty"`
	Data  hexutil.Bytes `json:"data,omitempty"`
	// Transfer stands in place of To and Data, and Call in place of Data.
	Transfer *Transfer `json:"transfer,omitempty"`
	Call     *Call     `json:"call,omitempty"`
	// Gas is estimated when it is 0.
	Gas uint64 `json:"gas,omitempty"`
	// MaxFeePerGas is a ceiling below the chain's.
	MaxFeePerGas *Wei `json:"max_fee_per_gas,omitempty"`
	// Deadline is when the operation is cancelled, unless it has been included.
	Deadline time.Time `json:"deadline,omitzero"`
	// RetryOf names a final operation whose verdict is never. Each has at most one retry.
	RetryOf string `json:"retry_of,omitempty"`
	Speed   Speed  `json:"speed,omitempty"`
	// After has up to 32 ids of the same sender or group. The operation waits without a nonce until they have all succeeded.
	After []string `json:"after,omitempty"`
	// AfterState is WaitFinal by default. WaitIncluded is quicker, and trusts that no reorg undoes them.
	AfterState Wait `json:"after_state,omitempty"`
	// Replaces names an operation that is not yet included, whose nonce this one takes. At most one of the two runs.
	Replaces string `json:"replaces,omitempty"`
	// Metadata is any JSON of up to 1 KiB, echoed in replies and events.
	Metadata    json.RawMessage `json:"metadata,omitempty"`
	Wait        Wait            `json:"wait,omitempty"`
	WaitTimeout Duration        `json:"wait_timeout,omitempty"`
}

// EstimateRequest is an intent to try on the latest block.
type EstimateRequest struct {
	To       *Address      `json:"to,omitempty"`
	Value    *Wei          `json:"value,omitempty"`
	Data     hexutil.Bytes `json:"data,omitempty"`
	Transfer *Transfer     `json:"transfer,omitempty"`
	Call     *Call         `json:"call,omitempty"`
}

// Estimate has the gas limit that an operation would get, and the going price.
type Estimate struct {
	Gas      uint64 `json:"gas"`
	GasPrice *Wei   `json:"gas_price"`
	// Output is what the call returned.
	Output hexutil.Bytes `json:"output"`
}

// GetRequest names an operation by ID, or by the Hash of any of its attempts.
type GetRequest struct {
	ID          string       `json:"id,omitempty"`
	Hash        *common.Hash `json:"hash,omitempty"`
	Wait        Wait         `json:"wait,omitempty"`
	WaitTimeout Duration     `json:"wait_timeout,omitempty"`
}

// CancelRequest names an operation by ID, or a Nonce that no operation has.
type CancelRequest struct {
	ID          string   `json:"id,omitempty"`
	Nonce       *uint64  `json:"nonce,omitempty"`
	Wait        Wait     `json:"wait,omitempty"`
	WaitTimeout Duration `json:"wait_timeout,omitempty"`
}

// BumpRequest asks for an operation's fees to be raised now.
type BumpRequest struct {
	ID string `json:"id"`
	// MaxFeePerGas raises the operation's ceiling, up to the chain's.
	MaxFeePerGas *Wei     `json:"max_fee_per_gas,omitempty"`
	Wait         Wait     `json:"wait,omitempty"`
	WaitTimeout  Duration `json:"wait_timeout,omitempty"`
}

// ListRequest selects operations. Zero values select everything.
type ListRequest struct {
	State State `json:"state,omitempty"`
	// Since is the earliest creation time, and Until the first one excluded.
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
	// Limit is 100 by default, and at most 1,000.
	Limit int `json:"limit,omitempty"`
	// Cursor comes from the previous page. Its form may change.
	Cursor string `json:"cursor,omitempty"`
}

// Page holds operations, newest first. Cursor is empty on the last page.
type Page struct {
	Operations []Operation `json:"operations"`
	Cursor     string      `json:"cursor,omitempty"`
}

// Operation is one action of a sender or a group. It is also the body of an event.
type Operation struct {
	ID      string `json:"id"`
	ChainID uint64 `json:"chain_id"`
	// From is zero, and left out, while a group's operation has no nonce.
	From Address `json:"from,omitzero"`
	// Group is set for a group's operation, also where its member shows it under an id that begins with "dispatcher/".
	Group string        `json:"group,omitempty"`
	To    *Address      `json:"to"`
	Value *Wei          `json:"value"`
	Data  hexutil.Bytes `json:"data"`
	Gas   uint64        `json:"gas"`
	// Transfer is set when Data is a token's transfer, however it was spelled. Receipt.Transfers has what moved.
	Transfer *Transfer `json:"transfer,omitempty"`
	// Message is set in StateSigned.
	Message *Message `json:"message,omitempty"`
	// MaxFeePerGas is the caller's ceiling, if it gave one.
	MaxFeePerGas *Wei            `json:"max_fee_per_gas,omitempty"`
	Metadata     json.RawMessage `json:"metadata,omitempty"`
	Nonce        *uint64         `json:"nonce"`
	State        State           `json:"state"`
	Final        bool            `json:"final"`
	Verdict      Verdict         `json:"verdict"`
	Deadline     time.Time       `json:"deadline,omitzero"`
	RetryOf      string          `json:"retry_of,omitempty"`
	Speed        Speed           `json:"speed,omitempty"`
	// After has its predecessors, and WaitingFor those that have yet to succeed.
	After      []string `json:"after,omitempty"`
	AfterState Wait     `json:"after_state,omitempty"`
	WaitingFor []string `json:"waiting_for,omitempty"`
	Replaces   string   `json:"replaces,omitempty"`
	ReplacedBy string   `json:"replaced_by,omitempty"`
	// Superseded is set for a final operation when one that it replaced, or that replaced it, has paid or may have.
	Superseded bool `json:"superseded,omitempty"`
	// Cancelling is the reason for a cancel that is under way. The operation may still run.
	Cancelling string `json:"cancelling,omitempty"`
	// Reason is why it is cancelled: "requested", "deadline", "invalid", "unsigned", "nonce_gap", "dependency", "replaced" or "too_late".
	Reason string `json:"reason,omitempty"`
	// DisplacedBy is the transaction that took the nonce, or that carried the authorisation which did.
	DisplacedBy *common.Hash `json:"displaced_by,omitempty"`
	// PaidBy is DisplacedBy, when that transaction has the operation's intent and is not known to have failed.
	PaidBy *common.Hash `json:"paid_by,omitempty"`
	// Expired is set for the short record that is left after the retention period.
	Expired bool `json:"expired,omitempty"`
	// Detail tells people more about a cancel, a displacement or a revert.
	Detail string `json:"detail,omitempty"`
	// Revision rises with every change to the operation.
	Revision  uint64    `json:"revision"`
	CreatedAt time.Time `json:"created_at"`
	FinalAt   time.Time `json:"final_at,omitzero"`
	Attempts  []Attempt `json:"attempts"`
	Receipt   *Receipt  `json:"receipt"`
	// Caller submitted it, and Acts lists the bumps and the cancel that were asked for since.
	Caller string `json:"caller,omitempty"`
	Acts   []Act  `json:"acts,omitempty"`
}

// Act is a caller's deliberate change to an operation or a sender.
type Act struct {
	// Kind is "bump", "cancel", "pause" or "resume".
	Kind   string    `json:"kind"`
	Caller string    `json:"caller"`
	At     time.Time `json:"at"`
	// MaxFeePerGas is the ceiling that a bump gave.
	MaxFeePerGas *Wei `json:"max_fee_per_gas,omitempty"`
}

// Attempt is one signed transaction of an operation.
type Attempt struct {
	Hash common.Hash `json:"hash"`
	// Kind is "original", "bump" or "cancel".
	Kind string `json:"kind"`
	// MaxFeePerGas is the gas price of a legacy transaction, which has no MaxPriorityFeePerGas.
	MaxFeePerGas         *Wei      `json:"max_fee_per_gas"`
	MaxPriorityFeePerGas *Wei      `json:"max_priority_fee_per_gas,omitempty"`
	CreatedAt            time.Time `json:"created_at"`
	// TransactionID is that of the attempt's newest envelope, on Hedera.
	TransactionID string `json:"transaction_id,omitempty"`
	// AskedBy is the caller at whose request it was signed. It is empty when the dispatcher acted by itself.
	AskedBy string `json:"asked_by,omitempty"`
}

// Receipt is the result of the attempt that was mined.
type Receipt struct {
	Hash              common.Hash `json:"hash"`
	BlockNumber       uint64      `json:"block_number"`
	BlockHash         common.Hash `json:"block_hash"`
	BlockTime         time.Time   `json:"block_time"`
	Status            uint64      `json:"status"`
	GasUsed           uint64      `json:"gas_used"`
	EffectiveGasPrice *Wei        `json:"effective_gas_price"`
	Fee               *Wei        `json:"fee"`
	ContractAddress   *Address    `json:"contract_address"`
	Logs              []Log       `json:"logs"`
	// LogsTruncated is set when the logs passed 256 KiB. The chain has the rest.
	LogsTruncated bool `json:"logs_truncated,omitempty"`
	// RevertReason and RevertData are set for a status of 0, where the node could tell.
	RevertReason string        `json:"revert_reason,omitempty"`
	RevertData   hexutil.Bytes `json:"revert_data,omitempty"`
	// Revert is RevertData decoded, where the error is known.
	Revert *Revert `json:"revert,omitempty"`
	// Transfers lists the ERC-20 transfers among the logs.
	Transfers []LoggedTransfer `json:"transfers,omitempty"`
}

// Log is an event that a contract emitted.
type Log struct {
	Address Address       `json:"address"`
	Topics  []common.Hash `json:"topics"`
	Data    hexutil.Bytes `json:"data"`
	// Index is the log's place in its block.
	Index uint64 `json:"log_index"`
}

"""The API's bodies. Amounts are ints of wei or of a token's smallest unit, and addresses, hashes and bytes are hex."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, SkipValidation, field_validator
from typing_extensions import TypeAliasType

Json = TypeAliasType("Json", "None | bool | int | float | Decimal | str | Sequence[Json] | Mapping[str, Json]")
"""A number with a fraction or an exponent is read as a Decimal, which keeps its digits."""

Wait = Literal["sent", "included", "final"]

Speed = Literal["slow", "normal", "fast"]

RefusalCode = Literal[
    "invalid_request",
    "intent_mismatch",
    "would_revert",
    "insufficient_funds",
    "policy_denied",
    "unknown_sender",
    "unauthorized",
    "not_found",
    "conflict",
    "paused",
    "backlog_full",
]
"""The codes that are known to mean that nothing was stored."""


class Model(BaseModel):
    """A reply is recognised by having its model's required fields. It may gain others."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Call(NamedTuple):
    signature: str
    """As in "deposit(uint256)"."""
    args: Sequence[Json] = ()


class Transfer(Model):
    token: str
    to: str
    amount: int

    @field_validator("amount", mode="before")
    @classmethod
    def _refuse_inexact(cls, units: object) -> object:
        if isinstance(units, bool | float):
            raise TypeError(f"amount: give an int of the smallest unit, not a {type(units).__name__}")
        return units


class LoggedTransfer(Transfer):
    from_: str = Field(alias="from")


class Revert(Model):
    name: str
    args: SkipValidation[list[Json]]


class Log(Model):
    address: str
    topics: list[str]
    data: str
    log_index: int


class Receipt(Model):
    """An expired operation's has only `hash` and `status`."""

    hash: str
    status: int
    block_number: int | None = None
    block_hash: str | None = None
    block_time: datetime | None = None
    gas_used: int | None = None
    effective_gas_price: int | None = None
    fee: int | None = None
    contract_address: str | None = None
    logs: list[Log] | None = None
    logs_truncated: bool = False
    revert_reason: str | None = None
    revert_data: str | None = None
    revert: Revert | None = None
    transfers: list[LoggedTransfer] = []


class Attempt(Model):
    hash: str
    kind: str
    max_fee_per_gas: int | None
    max_priority_fee_per_gas: int | None = None
    created_at: datetime
    transaction_id: str | None = None
    asked_by: str | None = None


class Act(Model):
    kind: str
    caller: str
    at: datetime
    max_fee_per_gas: int | None = None


class Grant(Model):
    """An amount of a token that a permit lets the spender take."""

    token: str
    spender: str
    amount: int


class Message(Model):
    """What was signed. The signature is not kept."""

    type: str
    """The primary type of `typed_data`, or "personal"."""
    digest: str
    data: str | None = None
    """The bytes of a personal message."""
    typed_data: SkipValidation[Json] = None
    grants: list[Grant] = []
    """A permit has them."""


class Signature(Model):
    signature: str
    """r, s and v, with a v of 27 or 28."""
    digest: str
    from_: str = Field(alias="from")
    id: str
    """That of the operation which records it."""


class Operation(Model):
    """One action of a sender or a group, and the body of an event. An `expired` one keeps little but its outcome and its hashes."""

    id: str
    chain_id: int
    from_: str | None = Field(default=None, alias="from")
    """A group's operation has it only with a nonce."""
    group: str | None = None
    """In lower case. An id is unique within `group or from_`."""
    nonce: int | None
    state: str
    """Later versions may add states, so go by `verdict`."""
    final: bool
    verdict: Literal["paid", "never", "open"]
    """Once it is paid or never, it stays so. In doubt it is open, which a final operation can be too."""
    attempts: list[Attempt]
    receipt: Receipt | None
    to: str | None = None
    value: int | None = None
    data: str | None = None
    gas: int | None = None
    transfer: Transfer | None = None
    message: Message | None = None
    """Set in the state "signed", which is final: the operation records a signed message, and is no transaction."""
    max_fee_per_gas: int | None = None
    metadata: SkipValidation[Json] = None
    deadline: datetime | None = None
    retry_of: str | None = None
    speed: str | None = None
    after: list[str] = []
    after_state: str | None = None
    waiting_for: list[str] = []
    """Those of `after` that have yet to succeed."""
    replaces: str | None = None
    replaced_by: str | None = None
    superseded: bool = False
    """It is final, and one that it replaced, or that replaced it, has paid or may have. Do not pay again."""
    cancelling: str | None = None
    reason: str | None = None
    displaced_by: str | None = None
    paid_by: str | None = None
    expired: bool = False
    detail: str | None = None
    revision: int | None = None
    """It rises with every change."""
    created_at: datetime | None = None
    final_at: datetime | None = None
    caller: str | None = None
    acts: list[Act] = []


class Estimate(Model):
    gas: int
    gas_price: int
    output: str


class Page(Model):
    """Operations, newest first. The last page has no cursor."""

    operations: list[Operation]
    cursor: str | None = None


class EventPage(Model):
    """Events, oldest first, and the cursor that leads past them."""

    events: list[Operation]
    cursor: str
    more: bool
    """The page was cut short, so even an empty one does not mean that you have caught up."""


class NonceRange(Model):
    first: int
    last: int


class Obstacle(Model):
    """What a bump, a cancel or a top-up could do to end a block."""

    id: str | None = None
    max_fee_per_gas: int | None = None
    nonces: NonceRange | None = None
    top_up: int | None = None


class Group(Model):
    senders: list[str]
    usable: int
    """How many of them can take work."""
    lost: int
    """Operations that had a nonce, and that their member's store has forgotten. Only a cancel ends them."""
    in_doubt: bool
    """It is paused because a store may have forgotten ids."""


class Held(Model):
    """The waiting operations that were refused a nonce, with the last refusal."""

    count: int
    detail: str
    since: datetime


class TopUp(Model):
    """A sender's refills. `id` and `amount` are set while one is on its way, and `error` while one that is due does not come."""

    from_: str = Field(alias="from")
    id: str | None = None
    amount: int | None = None
    error: str | None = None
    error_since: datetime | None = None


class Status(Model):
    """A sender, or with `group` a group, which has a name and no address, nonces or balance."""

    chain_id: int
    address: str | None = None
    name: str | None = None
    group: Group | None = None
    kind: str
    wallet: bool
    owner: str
    chain_nonce: int
    next_nonce: int
    balance: int | None
    needed: int | None
    backlog: int
    first_unresolved_nonce: int | None
    oldest_pending_seconds: float
    blocking_id: str | None
    blocking_hash: str | None
    waiting: int
    """Operations that have no nonce. They are not in the backlog."""
    oldest_waiting_seconds: float
    held: Held | None = None
    top_up: TopUp | None = None
    blocked: str | None
    blocked_detail: str | None
    blocked_since: datetime | None = None
    obstacle: Obstacle | None = None
    paused: bool
    outside_nonces: int
    retention_seconds: float
    unknown_nonces: NonceRange | None = None
    pauses: list[Act] = []


class Member(Model):
    name: str
    state: str
    shards: list[int] | None
    differs: list[str] | None


class SenderList(Model):
    senders: list[Status]
    groups: list[Status] = []
    members: list[Member] = []


class Token(Model):
    """What a token says of itself. Any contract can claim any symbol."""

    address: str
    symbol: str
    decimals: int


class Webhook(Model):
    """How one endpoint keeps up."""

    caller: str
    name: str
    lag_seconds: float
    retrying: int
    last_error: str | None = None
    last_error_at: datetime | None = None
    delivered_at: datetime | None = None


class WebhookList(Model):
    webhooks: list[Webhook]


class WebhookEvent(Model):
    type: str
    timestamp: datetime
    data: Operation


class ErrorBody(Model):
    code: RefusalCode
    message: str
    retryable: bool
    revert_data: str | None = None
    revert: Revert | None = None


class ErrorReply(Model):
    error: ErrorBody

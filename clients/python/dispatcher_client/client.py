import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Literal, Self
from urllib.parse import quote

from .encoding import amount, argument, duration, moment, signable
from .errors import OutcomeOpen, Refused
from .models import (
    Call,
    Estimate,
    EventPage,
    Json,
    Operation,
    Page,
    SenderList,
    Signature,
    Speed,
    Status,
    Token,
    Transfer,
    Wait,
    Webhook,
    WebhookList,
)
from .transport import Transport

DEFAULT_WAIT = 30.0
POLL_PAUSE = 0.1
"""Keeps a loop from spinning when waits end early, as they do while a member stops."""


class Dispatcher:
    """A dispatcher or a cluster, as one caller sees it. Threads may share it. Times are in seconds.

    A call that fails raises Refused or OutcomeOpen, or TypeError or ValueError for what it cannot send.
    """

    def __init__(self, urls: str | Sequence[str], token: str, *, timeout: float = 60) -> None:
        """The URLs must share one store, or a repeat would pay again. A request is repeated for `timeout`, beside its wait."""
        self._transport = Transport(urls, token, timeout)

    def close(self) -> None:
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def sender(self, chain_id: int, from_: str) -> "Sender":
        """`from_` is an address, or the name of a sender or a group in the dispatcher's configuration."""
        return Sender(self._transport, f"/v1/chains/{chain_id:d}/senders/{quote(from_, safe='')}")

    def senders(self) -> SenderList:
        """The caller's senders, oldest backlog first, its groups, and the cluster's members."""
        return self._transport.get(SenderList, "/v1/senders")

    def operations(self, id: str | None = None, *, hash: str | None = None) -> list[Operation]:
        """Looks among all the caller's senders and groups. Each has its own ids, so there can be several."""
        return self._transport.get(Page, "/v1/operations", {"id": id, "hash": hash}).operations

    def token(self, chain_id: int, address: str) -> Token:
        return self._transport.get(Token, f"/v1/chains/{chain_id:d}/tokens/{quote(address, safe='')}")

    def webhooks(self) -> list[Webhook]:
        return self._transport.get(WebhookList, "/v1/webhooks").webhooks

    def replay(self, since: datetime, *, caller: str | None = None, name: str | None = None) -> list[Webhook]:
        """Has events delivered again, and returns the endpoints that will get them."""
        body = {"since": moment("since", since), "caller": caller, "name": name}
        return self._transport.post(WebhookList, "/v1/webhooks/replay", body).webhooks

    def event_page(self, cursor: str | None = None, *, limit: int | None = None, wait_timeout: float | None = None) -> EventPage:
        """One page, which may be empty. No cursor means the oldest event that is kept, and "now" the end."""
        query = {"cursor": cursor, "limit": limit, "wait_timeout": duration(wait_timeout)}
        return self._transport.get(EventPage, "/v1/events", query, wait=wait_timeout or 0)

    def events(self, cursor: str | None = None, *, limit: int | None = None) -> Iterator[EventPage]:
        """Yields each page that moves the cursor, without end. Store its cursor in one transaction with what its events change."""
        # The first request does not wait, because a repeat of "now" would skip what happened during the wait.
        page = self.event_page(cursor, limit=limit)
        while True:
            if page.cursor == cursor:
                time.sleep(POLL_PAUSE)
            else:
                yield page
            cursor = page.cursor
            page = self.event_page(cursor, limit=limit, wait_timeout=DEFAULT_WAIT)


class Sender:
    """One address, or one group, on one chain. Get it from `Dispatcher.sender`."""

    def __init__(self, transport: Transport, path: str) -> None:
        self._transport = transport
        self._path = path

    def submit(
        self,
        id: str,
        *,
        to: str | None = None,
        value: int | None = None,
        data: str | None = None,
        transfer: Transfer | None = None,
        call: Call | None = None,
        gas: int | None = None,
        max_fee_per_gas: int | None = None,
        deadline: datetime | None = None,
        retry_of: str | None = None,
        speed: Speed | None = None,
        after: Sequence[str] | None = None,
        after_state: Literal["included", "final"] | None = None,
        replaces: str | None = None,
        metadata: Json = None,
        wait: Wait | None = None,
        wait_timeout: float | None = None,
    ) -> Operation:
        """Makes an operation, or returns the one that has the id. Once it has returned, the operation is stored.

        With `after` it waits without a nonce until those ids have succeeded. With `replaces` it takes that id's nonce, and at most
        one of the two runs. Both are part of the intent, so a repeat must give them again.
        """
        body = intent(to, value, data, transfer, call) | {
            "id": id,
            "gas": gas,
            "max_fee_per_gas": amount("max_fee_per_gas", max_fee_per_gas),
            "deadline": moment("deadline", deadline),
            "retry_of": retry_of,
            "speed": speed,
            "after": after,
            "after_state": after_state,
            "replaces": replaces,
            "metadata": metadata,
            "wait": wait,
            "wait_timeout": duration(wait_timeout),
        }
        return self._transport.post(Operation, f"{self._path}/operations", body, wait=wait_time(wait, wait_timeout))

    def get(
        self, id: str | None = None, *, hash: str | None = None, wait: Wait | None = None, wait_timeout: float | None = None
    ) -> Operation:
        """Finds an operation by its id, or by the hash of any attempt."""
        query = {"id": id, "hash": hash, "wait": wait, "wait_timeout": duration(wait_timeout)}
        return self._transport.get(Operation, f"{self._path}/operation", query, wait=wait_time(wait, wait_timeout))

    def outcome(self, id: str, *, timeout: float = float("inf")) -> Operation:
        """Waits until the verdict is paid or never. It never raises Refused: a read that fails proves nothing.

        `timeout` is looked at between requests, so a dispatcher that is away can delay it by the client's own timeout.
        """
        end = time.monotonic() + timeout
        operation = None
        try:
            operation = self.get(id)
            while operation.verdict == "open" and not operation.final and (left := end - time.monotonic()) > POLL_PAUSE:
                time.sleep(POLL_PAUSE)
                operation = self.get(id, wait="final", wait_timeout=min(DEFAULT_WAIT, left))
        except (Refused, OutcomeOpen) as failure:
            raise OutcomeOpen(f"reading {id!r}: {failure}", operation) from failure
        if operation.verdict == "open":
            advice = "may have paid: look on the chain" if operation.final else "may still run"
            raise OutcomeOpen(f"{id!r} is {operation.state}, and {advice}", operation)
        return operation

    def estimate(
        self,
        *,
        to: str | None = None,
        value: int | None = None,
        data: str | None = None,
        transfer: Transfer | None = None,
        call: Call | None = None,
    ) -> Estimate:
        """Runs a call from the sender without sending it."""
        return self._transport.post(Estimate, f"{self._path}/estimate", intent(to, value, data, transfer, call), writes=False)

    def sign(
        self, *, message: str | None = None, data: bytes | str | None = None, typed_data: Mapping[str, object] | None = None
    ) -> Signature:
        """Signs one of these, if a policy names it: the text of a personal message, its bytes or their hex, or EIP-712's typed data.

        A repeat is recorded, and charged to budgets, only once.
        """
        body = {"message": message, "data": signable(data), "typed_data": signable(typed_data)}
        return self._transport.post(Signature, f"{self._path}/sign", body)

    def list(
        self,
        *,
        state: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int | None = None,
        cursor: str | None = None,
    ) -> Page:
        query = {"state": state, "since": moment("since", since), "until": moment("until", until), "limit": limit, "cursor": cursor}
        return self._transport.get(Page, f"{self._path}/operations", query)

    def status(self) -> Status:
        return self._transport.get(Status, self._path)

    def cancel(self, id: str | None = None, *, nonce: int | None = None) -> Operation:
        """Ends an operation, or fills a bare nonce. What is out may still win, so only `outcome` says whether it ran."""
        return self._act("cancel", {"id": id, "nonce": nonce}, id if nonce is None else f"dispatcher/fill-{nonce}")

    def bump(self, id: str, *, max_fee_per_gas: int | None = None) -> Operation:
        """Raises an operation's fees now. If the reply is lost, the repeat may raise them once more, under the same ceiling."""
        return self._act("bump", {"id": id, "max_fee_per_gas": amount("max_fee_per_gas", max_fee_per_gas)}, id)

    def pause(self) -> Status:
        """Stops signing and rebroadcast, and refuses new ids. What is already out may still be mined."""
        return self._transport.post(Status, f"{self._path}/pause", {})

    def resume(self) -> Status:
        return self._transport.post(Status, f"{self._path}/resume", {})

    def _act(self, verb: str, body: dict[str, Json], id: str | None) -> Operation:
        try:
            return self._transport.post(Operation, f"{self._path}/{verb}", body)
        except OutcomeOpen as failure:
            if isinstance(failure.__cause__, Refused) and failure.__cause__.code == "conflict":
                # The conflict may be with what an earlier try did.
                with suppress(Refused, OutcomeOpen):
                    return self.get(id)
            raise


def intent(to: str | None, value: int | None, data: str | None, transfer: Transfer | None, call: Call | None) -> dict[str, Json]:
    fields: dict[str, Json] = {"to": to, "value": amount("value", value), "data": data}
    if transfer is not None:
        fields["transfer"] = {"token": transfer.token, "to": transfer.to, "amount": amount("amount", transfer.amount)}
    if call is not None:
        fields["call"] = {"signature": call.signature, "args": argument(call.args)}
    return fields


def wait_time(wait: Wait | None, timeout: float | None) -> float:
    return 0 if wait is None else timeout or DEFAULT_WAIT

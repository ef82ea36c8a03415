"""A withdrawal service: it pays each row of its table once, and keeps the outcome there. docs/guide.md explains it.

withdrawals.py request ID ADDRESS UNITS    adds a row, as your application would
withdrawals.py serve                       pays, and records outcomes; run one at a time
withdrawals.py list                        prints the table
"""

import os
import sqlite3
import sys
import time

from dispatcher_client import Dispatcher, Operation, OutcomeOpen, Refused, Sender, Transfer

SCHEMA = """
CREATE TABLE IF NOT EXISTS withdrawals (
    id     TEXT PRIMARY KEY,
    payee  TEXT NOT NULL,
    units  TEXT NOT NULL,  -- SQLite's integers end at 2^63, which is under 10 of a token with 18 decimals
    status TEXT NOT NULL DEFAULT 'requested',
    note   TEXT NOT NULL DEFAULT ''
);
CREATE INDEX IF NOT EXISTS by_status ON withdrawals (status);
CREATE TABLE IF NOT EXISTS bookmark (only INTEGER PRIMARY KEY CHECK (only = 1), cursor TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS account (only INTEGER PRIMARY KEY CHECK (only = 1), chain_id INTEGER NOT NULL, payer TEXT NOT NULL);
"""

ABOUT_THE_ROW = ("invalid_request", "would_revert", "policy_denied", "intent_mismatch")
"""Other refusals, such as `paused` or `unauthorized`, are about the set-up, and end when someone mends it."""


class Service:
    """Its law: a row is `failed` only if it can never be paid, so that its amount can go back to the customer."""

    def __init__(self, db: sqlite3.Connection, dispatcher: Dispatcher, sender: Sender, token: str) -> None:
        self.db = db
        self.dispatcher = dispatcher
        self.sender = sender
        self.token = token
        status = sender.status()
        self.account = (status.chain_id, status.name if status.group else status.address)
        dispatcher.token(status.chain_id, token)  # refuses a mistyped token, which would otherwise fail every row
        self.claim_table()

    def claim_table(self) -> None:
        """An id protects only under one group or sender, so another would pay the open rows a second time."""
        last = self.db.execute("SELECT chain_id, payer FROM account").fetchone()
        open_row = self.db.execute("SELECT id FROM withdrawals WHERE status IN ('sending', 'submitted')").fetchone()
        if last and open_row and last != self.account:
            sys.exit(f"{open_row[0]} may be paid by {last[1]} on chain {last[0]}: keep that FROM while a row is sending or submitted")
        with self.db:
            self.db.execute("REPLACE INTO account VALUES (1, ?, ?)", self.account)

    def set_status(self, id: str, status: str, note: str = "") -> None:
        self.db.execute("UPDATE withdrawals SET status = ?, note = ? WHERE id = ?", (status, note, id))

    def submit(self, id: str, payee: str, units: str, status: str) -> None:
        with self.db:
            self.set_status(id, "sending")
        try:
            operation = self.sender.submit(id, transfer=Transfer(token=self.token, to=payee, amount=int(units)))
        except Refused as refusal:
            if refusal.code in ABOUT_THE_ROW:
                never_stored = status == "requested" and refusal.code != "intent_mismatch"
                status = "failed" if never_stored else "review"
            with self.db:
                self.set_status(id, status, str(refusal))
        else:
            with self.db:
                self.record(operation)

    def record(self, operation: Operation) -> None:
        if operation.verdict == "paid":
            self.set_status(operation.id, "paid", operation.paid_by or (operation.receipt.hash if operation.receipt else ""))
        elif operation.verdict == "never":
            self.set_status(operation.id, "failed", operation.state)
        else:
            self.set_status(operation.id, "review" if operation.final else "submitted", operation.state)

    def follow(self, cursor: str) -> None:
        page = self.dispatcher.event_page(cursor, wait_timeout=1)
        with self.db:
            for event in page.events:
                awaited = self.db.execute("SELECT 1 FROM withdrawals WHERE id = ? AND status = 'submitted'", (event.id,)).fetchone()
                if awaited and (event.chain_id, event.group or event.from_) == self.account:
                    self.record(event)
            self.db.execute("UPDATE bookmark SET cursor = ?", (page.cursor,))

    def start_from_now(self) -> None:
        """Skips the events so far. What they would have told comes from submitting the open rows again."""
        cursor = self.dispatcher.event_page("now").cursor
        with self.db:
            self.db.execute("REPLACE INTO bookmark VALUES (1, ?)", (cursor,))
            self.db.execute("UPDATE withdrawals SET status = 'sending' WHERE status = 'submitted'")

    def step(self) -> None:
        due = "SELECT id, payee, units, status FROM withdrawals WHERE status IN ('requested', 'sending') ORDER BY rowid"
        for row in self.db.execute(due).fetchall():
            self.submit(*row)
        bookmark = self.db.execute("SELECT cursor FROM bookmark").fetchone()
        if bookmark is None:
            return self.start_from_now()
        try:
            self.follow(*bookmark)
        except Refused as refusal:
            if refusal.code != "conflict":
                raise
            self.start_from_now()


def serve(db: sqlite3.Connection) -> None:
    dispatcher = Dispatcher(os.getenv("DISPATCHER_RPC", "http://127.0.0.1:8545").split(","), os.environ["DISPATCHER_TOKEN"])
    sender = dispatcher.sender(int(os.getenv("CHAIN_ID", "1337")), os.environ["FROM"])
    service = None
    while True:
        try:
            service = service or Service(db, dispatcher, sender, os.environ["ERC20"])
            service.step()
        except (OutcomeOpen, Refused) as failure:
            print(failure, file=sys.stderr)
            time.sleep(1)


def main() -> None:
    db = sqlite3.connect("withdrawals.db")
    db.executescript(SCHEMA)
    match sys.argv[1:]:
        case ["request", id, payee, units] if units.isdecimal():
            with db:
                db.execute("INSERT INTO withdrawals (id, payee, units) VALUES (?, ?, ?)", (id, payee, units))
        case ["serve"]:
            serve(db)
        case ["list"]:
            for row in db.execute("SELECT id, units, status, note FROM withdrawals ORDER BY rowid"):
                print(*row)
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()

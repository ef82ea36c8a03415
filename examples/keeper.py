"""A keeper: it puts the newest price on the chain, in place of one that is not there yet. docs/keepers.md explains it.

It reads lines of ROUND PRICE. The local token's `approve` stands in for an oracle's setter.
"""

import sys
from datetime import UTC, datetime, timedelta
from os import getenv

from dispatcher_client import Call, Dispatcher, OutcomeOpen, Refused, Sender

ORACLE = getenv("ORACLE", "0x00000000000000000000000000000000000003fe")
FEED = getenv("TO", "0x70997970C51812dc3A010C7d01b50e0d17dc79C8")
CEILING = int(getenv("MAX_FEE_PER_GAS", "100000000000"))
FRESH_FOR = timedelta(minutes=5)

CANNOT_REPLACE = ("conflict", "invalid_request", "not_found")


def submit(sender: Sender, id: str, price: int, replaces: str | None) -> None:
    """Returns once the id is stored. It repeats an open outcome, since the next price must know what to replace."""
    call = Call("approve(address,uint256)", [FEED, price])
    deadline = datetime.now(UTC) + FRESH_FOR
    while True:
        try:
            sender.submit(id, to=ORACLE, call=call, replaces=replaces, speed="fast", deadline=deadline, max_fee_per_gas=CEILING)
            return
        except OutcomeOpen as failure:
            print(failure, file=sys.stderr)
        except Refused as refusal:
            if refusal.code == "intent_mismatch":  # the round is stored, with another `replaces`
                return
            raise


def publish(sender: Sender, id: str, price: int, last: str | None) -> None:
    try:
        submit(sender, id, price, replaces=last)
    except Refused as refusal:
        if last is None or refusal.code not in CANNOT_REPLACE:
            raise
        print(id, "takes a new nonce:", refusal, flush=True)
        submit(sender, id, price, replaces=None)


def main() -> None:
    dispatcher = Dispatcher(getenv("DISPATCHER_RPC", "http://127.0.0.1:8545").split(","), getenv("DISPATCHER_TOKEN", "dev"))
    sender = dispatcher.sender(int(getenv("CHAIN_ID", "1337")), getenv("FROM", "0xBcd4042DE499D14e55001CcbB24a551F3b954096"))
    last = None
    for line in sys.stdin:
        number, price = map(int, line.split())
        id = f"price-{number}"
        try:
            publish(sender, id, price, last)
        except Refused as refusal:
            print(id, "is skipped:", refusal, flush=True)
        else:
            print(id, "is stored", flush=True)
            last = id


if __name__ == "__main__":
    main()

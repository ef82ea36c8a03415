"""Pays 1000 wei with the Python client. Run it again, and the same id pays nothing more."""

from os import getenv

from dispatcher_client import Dispatcher

urls = getenv("DISPATCHER_RPC", "http://127.0.0.1:8545").split(",")
chain_id = int(getenv("CHAIN_ID", "1337"))
from_ = getenv("FROM", "0xBcd4042DE499D14e55001CcbB24a551F3b954096")
to = getenv("TO", "0x70997970C51812dc3A010C7d01b50e0d17dc79C8")
payment_id = getenv("PAYMENT_ID", "example-python")

with Dispatcher(urls, getenv("DISPATCHER_TOKEN", "dev")) as dispatcher:
    sender = dispatcher.sender(chain_id, from_)
    sender.submit(payment_id, to=to, value=1000)
    outcome = sender.outcome(payment_id)

if outcome.verdict == "never":
    raise SystemExit(f"not paid: {outcome.state}")
print("paid by", outcome.paid_by or (outcome.receipt and outcome.receipt.hash))

"""Carries out steps of clients/cases.json with the installed Python client: a line of JSON in, a line out."""

import json
import sys
from datetime import datetime
from decimal import Decimal
from functools import cache

from dispatcher_client import Call, Dispatcher, OutcomeOpen, Refused, Transfer, WebhookVerificationError, verify_webhook
from dispatcher_client.encoding import encode
from pydantic import BaseModel

urls, token, chain, from_ = sys.argv[1:]
TYPED = {
    "transfer": lambda fields: Transfer(**fields),
    "call": lambda fields: Call(**fields),
    "deadline": datetime.fromisoformat,
    "since": datetime.fromisoformat,
}


@cache
def connect(timeout: float) -> Dispatcher:
    return Dispatcher(urls.split(","), token, timeout=timeout)


def finals(dispatcher: Dispatcher, count: int, **request: object) -> object:
    ids = []
    for page in dispatcher.events(**request):
        ids += [event.id for event in page.events if event.final]
        if len(ids) >= count:
            return {"ids": ids, "cursor": page.cursor}


def call(verb: str, args: dict, timeout_ms: int, on: str = from_) -> object:
    dispatcher = connect(timeout_ms / 1000)
    sender = dispatcher.sender(int(chain), on)
    args = {name: TYPED[name](value) if name in TYPED else value for name, value in args.items()}
    match verb:
        case "outcome":
            return sender.outcome(**args, timeout=timeout_ms / 1000)
        case "events":
            return finals(dispatcher, **args)
        case "token":
            return dispatcher.token(int(chain), **args)
        case "verify":
            return verify_webhook(args["secret"], args["headers"], args["body"].encode())
        case "sign" if "data" in args:
            return sender.sign(data=bytes.fromhex(args["data"][2:]))
        case "inexact":
            return sender.submit(**args, value=1e18)
    return getattr(sender if hasattr(sender, verb) else dispatcher, verb)(**args)


def plain(value: object) -> object:
    if isinstance(value, BaseModel):
        return {name.rstrip("_"): plain(field) for name, field in value}
    if isinstance(value, list):
        return [plain(item) for item in value]
    return value.isoformat() if isinstance(value, datetime) else value


for line in sys.stdin:
    try:
        answer = {"result": plain(call(**json.loads(line, parse_float=Decimal)))}
    except Refused as error:
        answer = {"refused": {"code": error.code, "retryable": error.retryable, "revert": plain(error.revert)}, "message": str(error)}
    except OutcomeOpen as error:
        answer = {"open": True, "message": str(error)}
    except (WebhookVerificationError, TypeError) as error:
        answer = {"rejected": True, "message": str(error)}
    print(encode(answer), flush=True)

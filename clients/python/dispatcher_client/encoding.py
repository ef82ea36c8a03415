"""JSON in which no number passes through a float that would change it."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from decimal import Decimal, InvalidOperation
from typing import TypeVar

from .models import Json, Model

Reply = TypeVar("Reply", bound=Model)

LARGEST_EXACT_FLOAT = 2**53 - 1


def decode(model: type[Reply], body: bytes | str) -> Reply:
    """Raises ValueError for anything but that model's JSON."""
    return model.model_validate(json.loads(body, parse_float=fraction))


def fraction(text: str) -> Decimal | str:
    """Leaves a number as text if no Decimal has its exponent, so that one operation's metadata cannot stop a feed of events."""
    try:
        return Decimal(text)
    except InvalidOperation:
        return text


def encode(value: Json) -> str:
    """Is json.dumps, which cannot write a Decimal as a number."""
    if isinstance(value, Decimal):
        return str(value)
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{encode(str(key))}:{encode(field)}" for key, field in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(encode, value)) + "]"
    return json.dumps(value, ensure_ascii=False, allow_nan=False)


def amount(name: str, units: int | None) -> str | None:
    if units is None:
        return None
    if isinstance(units, bool) or not isinstance(units, int):
        raise TypeError(f"{name}: give an int of the smallest unit, not a {type(units).__name__}")
    return str(units)


def argument(value: Json) -> Json:
    """Writes a call's integers as decimal strings, as amounts are."""
    if isinstance(value, float):
        raise TypeError("call: a float is not exact: give an int")
    if isinstance(value, list | tuple):
        return [argument(item) for item in value]
    return str(value) if isinstance(value, int) and not isinstance(value, bool) else value


def signable(value: object) -> Json:
    """Writes bytes as hex, and a large integer as a decimal string, which no reader of JSON rounds."""
    if isinstance(value, bytes | bytearray):
        return "0x" + value.hex()
    if isinstance(value, int):
        return value if abs(value) <= LARGEST_EXACT_FLOAT else str(value)
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, Mapping):
        return {name: signable(field) for name, field in value.items()}
    if isinstance(value, Sequence):
        return [signable(item) for item in value]
    raise TypeError(f"sign: a {type(value).__name__} cannot be signed: give a number as an int")


def moment(name: str, time: datetime | None) -> str | None:
    if time is not None and time.utcoffset() is None:
        raise TypeError(f"{name}: give a datetime with a time zone")
    return None if time is None else time.isoformat()


def duration(seconds: float | None) -> str | None:
    return None if seconds is None else f"{round(seconds * 1000)}ms"

"""Every check of schemathesis runs. One of them is told of the rules that an OpenAPI file has no way to state."""

import json
import re

import schemathesis
from schemathesis.openapi.checks import RejectedPositiveData

# A request that fits the file may be refused only for one of these.
UNSTATED_RULES = [
    # Rules between fields
    "id: give either id or (hash|nonce)",
    "to: is required",
    "cannot be given with",
    "(retry_of|replaces|after): (is|holds) the operation's own id",
    "replaces: .*give only one of them",
    "message: give exactly one of",
    # Rules on what a text means
    "typed_data: (it is not an object with|primaryType:)",
    "(message|data): it is 32 bytes that are not text",
    "does not match its checksum",
    "the zero address",
    "transfer.to: is the token's own contract",
    "wait_timeout: (must be between|time: invalid duration)",
    "cursor: not one that",
    r"call\.(signature|args)",
    "does not fit in 256 bits",
    r"(gas|nonce): \d+ is out of range",
    "id: holds a NUL",
    "(retry_of|replaces|after): .*is not an id",
    r"metadata: \d+ bytes",
    # Rules that depend on the chain, the clock or what is stored
    "gas: (intrinsic gas|transaction gas limit)",
    "max_fee_per_gas: .*(going price|ceiling)",
    "deadline: .* has passed",
]


@schemathesis.hook
def filter_failure(
    _context: schemathesis.HookContext, failure: Exception, _case: schemathesis.Case, response: schemathesis.Response
) -> bool:
    if not isinstance(failure, RejectedPositiveData):
        return True
    message = response.json()["error"]["message"]
    # To JSON Schema 5.0 is an integer. The API refuses it, since an amount that has been a float may have lost digits.
    floats: list[str] = []
    json.loads(response.request.body or "{}", parse_float=floats.append)
    if floats and "expected a whole number" in message:
        return False
    return response.status_code != 422 and not any(re.search(rule, message) for rule in UNSTATED_RULES)


@schemathesis.hook
def filter_case(_context: schemathesis.HookContext, case: schemathesis.Case) -> bool:
    """Leaves out a wait that could last: the run itself pauses the sender."""
    fields = case.body if isinstance(case.body, dict) else case.query or {}
    return fields.get("wait") not in ("sent", "included", "final") or fields.get("wait_timeout") == "0"

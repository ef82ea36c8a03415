from collections.abc import Iterable
from typing import Protocol

from standardwebhooks import Webhook, WebhookVerificationError

from .encoding import decode
from .models import WebhookEvent


class Headers(Protocol):
    """A dict, or the headers of any web framework."""

    def items(self) -> Iterable[tuple[str, str]]: ...


def verify_webhook(secret: str, headers: Headers, body: bytes | str) -> WebhookEvent:
    """Returns a delivery's event, or raises WebhookVerificationError unless the secret signed it in the last five minutes.

    `body` must be as it arrived, not parsed and written again.
    """
    Webhook(secret).verify(body, dict(headers.items()), json_parse=False)
    try:
        return decode(WebhookEvent, body)
    except ValueError as failure:
        raise WebhookVerificationError("the body is not an operation's event") from failure

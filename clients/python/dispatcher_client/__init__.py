"""The client of the dispatcher's HTTP API. No repeat of a request pays twice, so it repeats until it has an answer."""

from standardwebhooks import WebhookVerificationError

from .client import Dispatcher, Sender
from .errors import OutcomeOpen, Refused
from .models import (
    Call,
    Estimate,
    EventPage,
    Grant,
    Json,
    Message,
    Operation,
    Page,
    Receipt,
    SenderList,
    Signature,
    Status,
    Token,
    Transfer,
    Webhook,
    WebhookEvent,
)
from .webhook import verify_webhook

__all__ = [
    "Call",
    "Dispatcher",
    "Estimate",
    "EventPage",
    "Grant",
    "Json",
    "Message",
    "Operation",
    "OutcomeOpen",
    "Page",
    "Receipt",
    "Refused",
    "Sender",
    "SenderList",
    "Signature",
    "Status",
    "Token",
    "Transfer",
    "Webhook",
    "WebhookEvent",
    "WebhookVerificationError",
    "verify_webhook",
]

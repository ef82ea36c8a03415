from .models import ErrorBody, Operation


class Refused(Exception):
    """The dispatcher turned the call down, and no try of it stored anything. An earlier call with the same id may have."""

    def __init__(self, body: ErrorBody) -> None:
        super().__init__(body)
        self.code = body.code
        self.message = body.message
        self.retryable = body.retryable
        """Whether the same request may succeed later."""
        self.revert_data = body.revert_data
        self.revert = body.revert

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


class OutcomeOpen(Exception):
    """The call may have been carried out. Repeat it with the same id and sender, and never under another id."""

    def __init__(self, reason: str, operation: Operation | None = None) -> None:
        super().__init__(reason)
        self.operation = operation
        """The operation as `outcome` last saw it. If it is final, waiting will not help: look on the chain."""

    def __str__(self) -> str:
        return f"the outcome is open: {self.args[0]}"

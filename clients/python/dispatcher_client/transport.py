import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

import httpx

from .encoding import Reply, decode, encode
from .errors import OutcomeOpen, Refused
from .models import ErrorReply, Json

TRY_TIMEOUT = 15.0
"""Longer than the dispatcher takes to give up on a request itself."""
FIRST_PAUSE = 0.05
LONGEST_PAUSE = 1.0
QUOTED_LENGTH = 300


class Unanswered(Exception):
    """A reply that is neither a result nor a refusal."""


class Transport:
    """Repeats a request, byte for byte, from one URL to the next until the dispatcher answers it.

    Its law: Refused is raised only if no try can have stored anything. Whatever it does not recognise may have.
    """

    def __init__(self, urls: str | Sequence[str], token: str, timeout: float) -> None:
        self._urls = [url.rstrip("/") for url in ([urls] if isinstance(urls, str) else urls)]
        if not self._urls or not all(re.fullmatch(r"https?://[^@?#\s,]+", url) for url in self._urls):
            raise ValueError('urls: give one or more such as "http://127.0.0.1:8545", with no user or query')
        # The error of httpx would quote the token.
        if not re.fullmatch(r"[ -~]+", token.strip()):
            raise ValueError("token: give one line of ASCII")
        headers = {"Authorization": f"Bearer {token.strip()}", "Content-Type": "application/json"}
        self._http = httpx.Client(headers=headers, follow_redirects=False, limits=httpx.Limits(max_connections=None))
        self._timeout = timeout
        self._current = 0
        """The URL to try first, which stays until it fails."""

    def close(self) -> None:
        self._http.close()

    def get(self, model: type[Reply], path: str, query: Mapping[str, str | int | None] | None = None, *, wait: float = 0) -> Reply:
        given = httpx.QueryParams({name: value for name, value in (query or {}).items() if value is not None})
        return self._repeat(model, f"{path}?{given}" if given else path, None, wait, writes=False)

    def post(self, model: type[Reply], path: str, body: Mapping[str, Json], *, wait: float = 0, writes: bool = True) -> Reply:
        given = {name: value for name, value in body.items() if value is not None}
        return self._repeat(model, path, encode(given).encode(), wait, writes=writes)

    def _repeat(self, model: type[Reply], target: str, body: bytes | None, wait: float, *, writes: bool) -> Reply:
        end = time.monotonic() + self._timeout + wait
        pause, unsure = FIRST_PAUSE, False
        while True:
            index = self._current
            limit = max(FIRST_PAUSE, min(TRY_TIMEOUT + wait, end - time.monotonic()))
            try:
                response = self._http.request("GET" if body is None else "POST", self._urls[index] + target, content=body, timeout=limit)
                return judge(model, response)
            except Refused as refusal:
                # An id keeps its intent for good, so a mismatch speaks for the earlier tries too. No other refusal does.
                if unsure and refusal.code != "intent_mismatch":
                    raise OutcomeOpen(f"an earlier try may have been carried out, and the last got {refusal}") from refusal
                raise
            except (httpx.HTTPError, Unanswered) as failure:
                unsure |= writes and not isinstance(failure, httpx.ConnectError | httpx.ConnectTimeout)
                self._current = (index + 1) % len(self._urls)
                if time.monotonic() + pause >= end:
                    raise OutcomeOpen(f"{self._urls[index]}: {failure}") from failure
            time.sleep(pause)
            pause = min(2 * pause, LONGEST_PAUSE)


def judge(model: type[Reply], response: httpx.Response) -> Reply:
    with suppress(ValueError, TypeError):
        if response.status_code in (200, 201):
            return decode(model, response.content)
        if response.is_client_error:
            raise Refused(decode(ErrorReply, response.content).error)
    raise Unanswered(f"HTTP {response.status_code}: {response.text[:QUOTED_LENGTH]}")

"""The line to a server: requests and event streams, with its errors as our own."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from decimal import Decimal
from typing import Any

import httpx
import msgspec

from loadplan.model.errors import InvalidError, LoadplanError, RefusedError
from loadplan.remote.declaring import PREFIX
from loadplan.remote.wire import EVENTS, HEARTBEAT_SECONDS, ErrorReport

PATIENCE_SECONDS = 120  # for a server that goes away while a run is followed


class UnreachableError(LoadplanError):
    """For now: the server may come back."""


def decode(content: bytes | str, kind: Any) -> Any:
    try:
        return msgspec.json.Decoder(kind, float_hook=_number).decode(content)
    except msgspec.DecodeError as error:
        raise LoadplanError(f"the server's answer cannot be read ({error}). Is it loadplan, of this version?") from None


def _number(text: str) -> float | Decimal:
    """A database's decimal keeps its digits."""
    return number if repr(number := float(text)) == text else Decimal(text)


class Line:
    def __init__(self, url: str, token: str | None) -> None:
        try:
            address = httpx.URL(url.strip() if "://" in url else f"http://{url.strip()}")
        except httpx.InvalidURL:
            address = httpx.URL()
        if address.scheme not in ("http", "https") or not address.host or address.userinfo or address.query:
            raise InvalidError("a server's URL is like https://HOST:PORT, with no user and no query.")
        self.url = str(address).rstrip("/").removesuffix(PREFIX)
        if not (token := (token or "").strip()) or not (token.isascii() and token.isprintable()):
            raise InvalidError("a server needs a token in LOADPLAN_TOKEN. An admin makes one: 'loadplan users token'.")
        self._http = httpx.Client(
            base_url=self.url + PREFIX,
            headers={"Authorization": f"Bearer {token}"},
            timeout=httpx.Timeout(None, connect=15),
            verify=address.scheme == "https",  # loading the authorities takes longer than a request
        )

    def close(self) -> None:
        self._http.close()

    def ask(self, method: str, path: str, **request: Any) -> bytes:
        with self._open(method, path, **request) as response:
            return response.read()

    def events(self, path: str, query: Mapping[str, Any], on_outage: Callable[[str], None]) -> Iterator[Any]:
        """Until the stream's end. After a break it starts again, with everything as it then stands."""
        query, deadline = {name: value for name, value in query.items() if value is not None}, None
        while True:
            try:
                with self._open("GET", path, params=query, timeout=6 * HEARTBEAT_SECONDS) as response:
                    deadline = None
                    for name, data in _frames(response):
                        if name == "end":
                            return
                        if name in EVENTS:
                            yield decode(data, EVENTS[name])
            except UnreachableError as outage:
                if deadline is None:
                    deadline = time.monotonic() + PATIENCE_SECONDS
                    on_outage(str(outage))
                elif time.monotonic() > deadline:
                    raise
            time.sleep(0.2)

    @contextmanager
    def _open(self, method: str, path: str, **request: Any) -> Iterator[httpx.Response]:
        try:
            with self._http.stream(method, path, **request) as response:
                if not response.is_success:
                    raise self._error(response)
                yield response
        except httpx.RequestError as error:
            cause = str(error).rstrip(".") or type(error).__name__
            raise UnreachableError(f"cannot reach {self.url}: {cause}. Is 'loadplan serve' running there?") from None

    def _error(self, response: httpx.Response) -> LoadplanError:
        code = response.status_code
        try:
            failure = msgspec.json.decode(response.read(), type=ErrorReport)
        except msgspec.DecodeError:
            failure = ErrorReport(f"{self.url} answered {code} {response.reason_phrase}, and not as loadplan does.", [])
        if code in (401, 403, 409, 429):
            return RefusedError(failure.error)
        if code in (502, 503, 504):
            return UnreachableError(failure.error)
        return InvalidError(failure.error, failure.mistakes) if code < 500 else LoadplanError(failure.error)


def _frames(response: httpx.Response) -> Iterator[tuple[str, bytes]]:
    """Split as bytes, since `iter_lines` also breaks at separators that JSON leaves as they are."""
    pending, name = bytearray(), ""
    for chunk in response.iter_bytes():
        pending += chunk
        if b"\n" in chunk:
            *lines, pending = pending.split(b"\n")
            for line in lines:
                if line.startswith(b"event: "):
                    name = line[7:].decode()
                elif line.startswith(b"data: "):
                    yield name, bytes(line[6:])

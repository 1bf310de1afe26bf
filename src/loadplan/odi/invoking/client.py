"""The scripts' line to the web service of a `loadplan serve`."""

import os
import time
from collections.abc import Iterator

import httpx

from loadplan.model.errors import InvalidError, LoadplanError, RefusedError
from loadplan.odi.invoking import soap
from loadplan.odi.invoking.loads import Answer
from loadplan.odi.invoking.messages import OPERATIONS, PATH, AskVersion, Part
from loadplan.remote.line import PATIENCE_SECONDS, Line, UnreachableError

_ERRORS: dict[str, type[LoadplanError]] = {
    soap.INVALID: InvalidError,
    soap.REFUSED: RefusedError,
    soap.UNAVAILABLE: UnreachableError,
}


class Remote(Line):
    def __init__(self, url: str) -> None:
        url = url.strip().rstrip("/").removesuffix("/OdiInvoke").removesuffix("/oraclediagent")
        super().__init__(url, os.environ.get("LOADPLAN_TOKEN"))
        self._call(AskVersion(), "")  # a wrong address fails at once

    def answers(self, asked: Part) -> Iterator[Answer]:
        """It waits for a server that goes away. The key keeps a start whose answer was lost from being made twice."""
        key, deadline = os.urandom(16).hex(), time.monotonic() + PATIENCE_SECONDS
        while True:
            try:
                yield self._call(asked, key)
                return
            except UnreachableError as outage:
                if time.monotonic() > deadline:
                    raise UnreachableError(f"{outage} A load that has started goes on: see 'loadplan runs'.") from None
                yield "the server"

    def _call(self, asked: Part, key: str) -> Part:
        operation = next(each for each in OPERATIONS if isinstance(asked, each.request))
        assert operation.response
        headers = {"Content-Type": soap.MEDIA_TYPE, "Idempotency-Key": key}
        answer = self.ask(
            "POST", self.url + PATH, content=soap.write(f"{operation.element}Request", asked), headers=headers
        )
        try:
            return soap.read(soap.content_of(answer), operation.response)
        except InvalidError as error:
            raise LoadplanError(f"the answer of {self.url} cannot be read: {error} Is it 'loadplan serve'?") from None

    def _error(self, response: httpx.Response) -> LoadplanError:
        try:
            fault = soap.content_of(response.read())
        except InvalidError:
            return super()._error(response)
        kind = _ERRORS.get(fault.findtext("faultcode", "").partition(":")[2], LoadplanError)
        return kind(fault.findtext("faultstring", ""))

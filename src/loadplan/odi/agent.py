"""Runs a delegated scenario on ODI's agent, from a Python step.

ODI's session outlives a step that is stopped, times out or crashes. So each start leaves a mark, and the step's next
session settles that before it starts another.
"""

import shlex
import subprocess
import time
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from typing import Protocol
from xml.etree.ElementTree import Element, ParseError, SubElement, tostring

from msgspec import Struct

from loadplan.model.errors import LoadplanError
from loadplan.model.project import STATE_FOLDER
from loadplan.model.states import UNKNOWN_OUTCOME
from loadplan.model.values import Value, to_text

NAMESPACE = "xmlns.oracle.com/odi/OdiInvoke/"
SOAP = "http://schemas.xmlsoap.org/soap/envelope/"
_DECIDE = "Look in ODI's Operator. If its work is done, mark-done this step; a restart runs it again."


class UnknownOutcomeError(LoadplanError):
    loadplan_return_code = UNKNOWN_OUTCOME


class Request(Struct):
    name: str
    version: str
    context: str
    values: dict[str, str]


class Way(Protocol):
    def run(self, request: Request, mark: Path) -> None:
        """Raises LoadplanError if it failed. It may write its session's number into `mark`."""

    def has_failed(self, session: str) -> bool:
        """Whether an earlier session is sure to have ended in error. Waits for its end."""


def unless_default(value: Value, default: str) -> Value:
    return None if to_text(value) == default else value


def run_scenario(
    way: Way, name: str, version: str, context: str, values: Mapping[str, Value], step: tuple[int, str]
) -> None:
    """Null values are not sent. `step` is the instance and the step's name."""
    mark = Path(STATE_FOLDER, "delegated", sha256(repr((*step, name, version)).encode()).hexdigest()[:32])
    if mark.exists():
        session = mark.read_text()
        has_failed = bool(session) and way.has_failed(session)
        mark.unlink()
        if not has_failed:
            what = f"its session {session} went on in ODI" if session else "ODI may have gone on with it"
            raise UnknownOutcomeError(f"this step was cut off earlier, and {what}. {_DECIDE}")
    mark.parent.mkdir(parents=True, exist_ok=True)
    mark.touch()
    try:
        way.run(Request(name, version, context, {key: to_text(v) for key, v in values.items() if v is not None}), mark)
    except LoadplanError as error:
        if not isinstance(error, UnknownOutcomeError) or not mark.read_text():  # only a person's restart follows that
            mark.unlink()
        raise
    mark.unlink()


class Command(Struct):
    """ODI's startscen, with any arguments that must come first."""

    command: str

    def run(self, request: Request, mark: Path) -> None:
        values = (f"{name}={value}" for name, value in request.values.items())
        try:
            code = subprocess.call(
                [*shlex.split(self.command), request.name, request.version, request.context, *values]
            )
        except (OSError, ValueError) as error:
            raise LoadplanError(
                f"cannot start {self.command}: {error}. Correct odi_startscen in loadplan.yaml."
            ) from None
        if code < 0 or code in (129, 130, 137, 143):  # a shell reports its child's signal so
            raise UnknownOutcomeError(f"startscen was killed while it ran {request.name}. {_DECIDE}")
        if code:
            raise LoadplanError(f"{request.name} failed in ODI: startscen exited with code {code}.")

    def has_failed(self, session: str) -> bool:
        return False


class Service(Struct):
    """The agent's web service, OdiInvoke."""

    url: str
    repository: str
    user: str
    password: str
    patience: float = 600  # seconds without an answer, before the outcome counts as unknown

    def run(self, request: Request, mark: Path) -> None:
        body = _element(
            "Request",
            ScenarioName=request.name,
            ScenarioVersion=request.version,
            Context=request.context,
            Synchronous="false",
        )
        body.extend(_element("Variables", Name=name, Value=value) for name, value in request.values.items())
        answer = self._call("invokeStartScen", "OdiStartScenRequest", body)
        if not (session := answer.findtext(".//{*}Session", "").strip()).isdecimal():
            raise UnknownOutcomeError(f"ODI's agent named no session for {request.name}. {_DECIDE}")
        mark.write_text(session)
        print(f"ODI runs {request.name} as session {session}.")
        if error := self._wait(session):
            raise LoadplanError(f"session {session} failed in ODI: {error}")

    def has_failed(self, session: str) -> bool:
        print(f"Waiting for session {session}, which this step had started in ODI.")
        return bool(self._wait(session))

    def _wait(self, session: str) -> str | None:
        """Until it ends. Returns its error."""
        asked, pause, heard = Element("SessionIds"), 0.05, time.monotonic()
        asked.text = session
        while True:
            try:
                answer = self._call("getSessionStatus", "OdiGetSessionsStatusRequest", asked)
                status, code, message = (
                    answer.findtext(f".//{{*}}Session{tag}", "").strip() for tag in ("Status", "ReturnCode", "Message")
                )
                if status in ("D", "M", "E"):
                    return (f"{code} {message}".strip() or "it gave no message.") if status == "E" else None
                if status not in ("R", "Q", "W"):
                    raise LoadplanError(f"its status '{status}' is unknown.")
                heard = time.monotonic()
            except LoadplanError as error:
                if time.monotonic() - heard >= self.patience:
                    raise UnknownOutcomeError(f"session {session} can no longer be followed: {error}") from None
            time.sleep(pause := min(pause * 2, 5))

    def _call(self, operation: str, tag: str, body: Element) -> Element:
        """Raises UnknownOutcomeError unless it is sure that the agent did or did not act."""
        import httpx
        from defusedxml.ElementTree import fromstring

        envelope = Element(f"{{{SOAP}}}Envelope")
        request = SubElement(SubElement(envelope, f"{{{SOAP}}}Body"), f"{{{NAMESPACE}}}{tag}")
        request.extend(
            [
                _element("Credentials", OdiUser=self.user, OdiPassword=self.password, WorkRepository=self.repository),
                body,
            ]
        )
        url = self.url.rstrip("/").removesuffix("/OdiInvoke") + "/OdiInvoke"
        headers = {"Content-Type": "text/xml; charset=utf-8", "SOAPAction": f'"{NAMESPACE}{operation}"'}
        try:
            response = httpx.post(
                url, content=tostring(envelope, "utf-8"), headers=headers, timeout=120, trust_env=False
            )
            if 300 <= response.status_code < 500:
                raise LoadplanError(f"{url} answered with HTTP {response.status_code}. Check odi_url in loadplan.yaml.")
            answer: Element = fromstring(response.content)
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.InvalidURL, httpx.UnsupportedProtocol) as error:
            raise LoadplanError(f"cannot reach ODI's agent at {url}: {error}") from None
        except (httpx.HTTPError, ParseError, ValueError) as error:
            raise UnknownOutcomeError(f"ODI's agent gave no readable answer ({error}). {_DECIDE}") from None
        if (fault := answer.findtext(".//{*}faultstring")) is not None:
            raise LoadplanError(f"ODI's agent refused: {fault.strip()[:2000]}")
        return answer


def _element(tag: str, **children: str) -> Element:
    element = Element(tag)
    for name, text in children.items():
        SubElement(element, name).text = text
    return element

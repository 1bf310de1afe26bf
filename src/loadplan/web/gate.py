"""Who is asking, and whether they may."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from ipaddress import ip_network
from typing import Any

from fastapi import Depends, HTTPException, Request

from loadplan.model.errors import LoadplanError
from loadplan.model.roles import includes
from loadplan.operations.access import credentials
from loadplan.operations.access.reports import Caller
from loadplan.operations.workspace import Workspace
from loadplan.remote.declaring import MAX_BODY, Need
from loadplan.web.served import Served

log = logging.getLogger(__name__)
WINDOW_SECONDS = 300
# Wrong passwords in that time. One address cannot lock a user out, and many addresses cannot guess without end.
MOST_FAILURES = {"user at address": 5, "address": 20, "user": 50}
SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
WRONG_PASSWORD = "the user or the password is wrong."


def unauthorized(message: str) -> HTTPException:
    return HTTPException(401, message, {"WWW-Authenticate": "Bearer"})


class Gate:
    def __init__(self, served: Served, clock: Callable[[], float] = time.monotonic) -> None:
        self._served, self.clock = served, clock
        # Browsers do not keep cookies apart by port, and one machine may serve several projects.
        self.cookie = f"loadplan_{sha256(served.url.encode()).hexdigest()[:8]}"
        self._failures: deque[tuple[float, str, str]] = deque()  # when, who and from where
        self._hashing = threading.Lock()  # each hash takes 64 MB

    @contextmanager
    def workspace(self) -> Iterator[Workspace]:
        """For callers who are not known yet, and so must not learn where the repository is, nor start a recovery."""
        try:
            with self._served.workspace(recovers=False) as workspace:
                yield workspace
        except LoadplanError as error:
            log.error("Cannot check credentials: %s", error)
            raise HTTPException(503, "the server cannot use its repository. Its log says why.") from None

    def check_password(self, request: Request, user: str, password: str) -> Caller:
        """Raises HTTPException: 401 for a wrong one, 429 after too many. It blocks, so call it in a thread."""
        user, address = credentials.user_name(user[:200]), _network(request)
        self._check_rate(user, address)
        with self._hashing, self.workspace() as workspace:
            self._check_rate(user, address)  # again, for guesses that were sent all at once
            if caller := credentials.check_password(workspace, user, password[:2000]):
                return caller
            self._failures.append((self.clock(), user, address))
            while self._failures[0][0] < self.clock() - WINDOW_SECONDS:
                self._failures.popleft()
        log.warning("A wrong user or password from %s.", address)  # the name may be a password in the wrong field
        raise unauthorized(WRONG_PASSWORD)

    def check_rate(self, request: Request, user: str) -> None:
        """For whoever remembers the verdict on a password, or guesses at it would have no limit."""
        self._check_rate(credentials.user_name(user[:200]), _network(request))

    def _check_rate(self, user: str, address: str) -> None:
        since = self.clock() - WINDOW_SECONDS
        recent = [each for each in self._failures.copy() if each[0] > since]
        counted = {
            "user at address": [at for at, *key in recent if key == [user, address]],
            "address": [at for at, _, where in recent if where == address],
            "user": [at for at, who, _ in recent if who == user],
        }
        waits = [counted[key][-most] - since for key, most in MOST_FAILURES.items() if len(counted[key]) >= most]
        if wait := math.ceil(max(waits, default=0)):
            raise HTTPException(429, f"too many wrong passwords. Try again in {wait} s.", {"Retry-After": str(wait)})

    def identify(self, request: Request) -> Caller:
        """By a bearer token, or else by the browser's cookie. Raises HTTPException."""
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if is_token := scheme.lower() == "bearer":
            secret = token.strip()
        elif not (secret := request.cookies.get(self.cookie, "")):
            raise unauthorized("sign in, or send a token as 'Authorization: Bearer TOKEN'.")
        elif request.method not in SAFE_METHODS and {"origin", "sec-fetch-site"}.isdisjoint(request.headers):
            raise HTTPException(403, "a change with a cookie must say which site it comes from. Scripts use a token.")
        with self.workspace() as workspace:
            caller = credentials.identify(workspace, "token" if is_token else "session", secret)
        if not caller:
            raise unauthorized(
                "the token is wrong, revoked or expired." if is_token else "the session has ended. Sign in again."
            )
        request.state.has_token = is_token
        return caller


def _network(request: Request) -> str:
    """Whoever has one IPv6 address has all of its /64."""
    host = (request.client.host if request.client else "").removeprefix("::ffff:")
    try:
        return str(ip_network(f"{host}/64", strict=False)) if ":" in host else host
    except ValueError:
        return host


def check_role(caller: Caller, role: Need) -> None:
    if role != "anyone" and not includes(caller.role, role):
        raise HTTPException(403, f"this takes the role {role}, and {caller.user} acts as {caller.role}.")


class Guard:
    """The dependency that every route must have. It leaves the caller in `request.state.caller`."""

    def __init__(self, role: Need, most_bytes: int) -> None:
        self.role, self._most_bytes = role, most_bytes

    def __call__(self, request: Request) -> None:
        if self.role != "anyone":
            request.state.caller = request.app.state.gate.identify(request)
            check_role(request.state.caller, self.role)
        request.state.most_bytes = self._most_bytes


def needs(role: Need, most_bytes: int = MAX_BODY) -> Any:
    """For a route's or a router's `dependencies`. One for "anyone" checks credentials itself, or has no secret."""
    return Depends(Guard(role, most_bytes))

"""Who calls the web service. Its clients send their password with every poll."""

import hmac
import secrets
import threading

from fastapi import HTTPException, Request

from loadplan.odi.invoking.messages import Credentials
from loadplan.operations.access import credentials
from loadplan.operations.access.reports import Caller
from loadplan.web.gate import WRONG_PASSWORD, Gate, unauthorized

MOST_VERDICTS = 1000


class Callers:
    """A verdict on a password holds while the stored hash is the same.

    So polls cost no hashing, and a client that repeats one stale password counts as one guess.
    """

    def __init__(self) -> None:
        self._key = secrets.token_bytes()
        self._verdicts: dict[bytes, bool] = {}
        self._judging = threading.Lock()

    def identify(self, request: Request, given: Credentials | None) -> Caller:
        """Raises HTTPException. A browser's cookie counts for nothing here, so no other site's page can use it."""
        gate: Gate = request.app.state.gate
        if request.headers.get("authorization", "").partition(" ")[0].lower() == "bearer":
            return gate.identify(request)
        if not given or not (password := given.odi_password):
            raise unauthorized("give OdiUser and OdiPassword under Credentials. The password may be a token.")
        name = credentials.user_name((given.odi_user or "")[:200])
        with gate.workspace() as workspace:
            if caller := credentials.identify(workspace, "token", password.strip()):
                return caller
            user = credentials.accounts_of(workspace).user(name)
        gate.check_rate(request, name)
        digest = hmac.digest(self._key, repr((name, password, user and user.password)).encode(), "sha256")
        if (is_right := self._verdicts.get(digest)) is None:
            with self._judging:  # of many first polls at once, one is judged
                is_right = self._verdicts[digest] if digest in self._verdicts else self._judge(request, name, password)
                self._verdicts[digest] = is_right
                if len(self._verdicts) > MOST_VERDICTS:
                    del self._verdicts[next(iter(self._verdicts))]
        if not (is_right and user):
            raise unauthorized(WRONG_PASSWORD)
        return Caller(user.name, user.role)

    def _judge(self, request: Request, name: str, password: str) -> bool:
        try:
            request.app.state.gate.check_password(request, name, password)
        except HTTPException as refusal:
            if refusal.status_code != 401:
                raise
            return False
        return True

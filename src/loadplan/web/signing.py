"""The routes by which users sign in and look after their own account."""

from fastapi import HTTPException

from loadplan.model.errors import InvalidError
from loadplan.model.roles import Role
from loadplan.operations.access import credentials
from loadplan.operations.access.reports import Caller, NewToken, TokenReport
from loadplan.remote.declaring import Route
from loadplan.web.calling import Call
from loadplan.web.gate import unauthorized


def sign_in(call: Call, user: str | None = None, password: str | None = None, link: str | None = None) -> Caller:
    """Start a browser session, by user and password or by what follows the # of a sign-in link."""
    if link is not None:
        with call.gate.workspace() as workspace:
            caller = credentials.use_up(workspace, "link", link)
        if not caller:
            raise unauthorized("the link has been used, or is too old. 'loadplan users link' prints a new one.")
    elif user is not None and password is not None:
        caller = call.gate.check_password(call.request, user, password)
    else:
        raise InvalidError("give a user and a password, or a link.")
    _open_session(call, caller)
    return caller


def _open_session(call: Call, caller: Caller) -> None:
    with call.gate.workspace() as workspace:
        _set_cookie(call, credentials.open_session(workspace, caller), credentials.SECONDS["session"])


def _set_cookie(call: Call, secret: str, seconds: int) -> None:
    address = call.served.address
    # Lax, so that the link in an alert opens signed in. No GET changes anything.
    call.reply.set_cookie(
        call.gate.cookie,
        secret,
        seconds,
        path=address.path or "/",
        secure=address.scheme == "https",
        httponly=True,
        samesite="lax",
    )


def who_am_i(call: Call) -> Caller:
    """Whom the credential stands for, and the role that it has."""
    return call.caller


def sign_out(call: Call) -> None:
    """End this browser's session."""
    with call.gate.workspace() as workspace:
        credentials.use_up(workspace, "session", call.request.cookies.get(call.gate.cookie, ""))
    _set_cookie(call, "", 0)


def _in_person(call: Call) -> str:
    if call.request.state.has_token:
        raise HTTPException(403, "this takes a browser session: a token could outlast or outrank itself by it.")
    return call.caller.user


def change_own_password(call: Call, password: str, old_password: str = "") -> None:
    """Set one's own password, and sign out of all other browsers. A user who has none yet needs no old one."""
    name = _in_person(call)
    if any(user.name == name and user.has_password for user in call.project.users()):
        call.gate.check_password(call.request, name, old_password)
    call.project.change_user(name, password=password)
    _open_session(call, call.caller)


def own_tokens(call: Call) -> list[TokenReport]:
    """One's own tokens, without their secrets."""
    return call.project.tokens(call.caller.user)


def add_own_token(call: Call, label: str = "", role: Role | None = None, days: float | None = None) -> NewToken:
    """Make a token for oneself, which is shown this once."""
    return call.project.add_token(_in_person(call), label=label, role=role, days=days)


def revoke_own_token(call: Call, id: int) -> None:
    """End one of one's own tokens."""
    call.project.revoke_token(id, user=_in_person(call))


ROUTES = [
    Route("POST", "/session", "anyone", sign_in, most_bytes=16_384),
    Route("GET", "/session", "viewer", who_am_i),
    Route("DELETE", "/session", "viewer", sign_out),
    Route("PUT", "/me/password", "viewer", change_own_password),
    Route("GET", "/me/tokens", "viewer", own_tokens),
    Route("POST", "/me/tokens", "viewer", add_own_token, status=201),
    Route("DELETE", "/me/tokens", "viewer", revoke_own_token),
]

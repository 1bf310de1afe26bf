"""OdiInvoke on a server."""

import asyncio
import re
from collections.abc import Iterator

import msgspec
from fastapi import APIRouter, Request, Response
from msgspec.structs import replace
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from loadplan.model.errors import InvalidError, unknown
from loadplan.model.redaction import redacted_error
from loadplan.odi.invoking import soap
from loadplan.odi.invoking.callers import Callers
from loadplan.odi.invoking.loads import Answer, Loads, pauses
from loadplan.odi.invoking.messages import OPERATIONS, PATH, Operation, PlanStatuses, SessionStatuses, Signed
from loadplan.odi.invoking.wsdl import wsdl
from loadplan.remote.wire import ErrorReport
from loadplan.web.calling import Call, start_key
from loadplan.web.errors import explain
from loadplan.web.gate import check_role, needs

_BY_ELEMENT = {f"{operation.element}Request": operation for operation in OPERATIONS}
_CODES = {503: soap.UNAVAILABLE, 500: soap.BROKEN} | dict.fromkeys((401, 403, 409, 429), soap.REFUSED)


def odi_router() -> APIRouter:
    router, callers = APIRouter(dependencies=[needs("anyone")]), Callers()  # credentials are inside the message

    @router.get(PATH)
    async def describe(request: Request) -> Response:
        return Response(wsdl(request.app.state.served.url + PATH), media_type=soap.MEDIA_TYPE)

    @router.post(PATH)
    async def invoke(request: Request) -> Response:
        try:
            operation, answers = await run_in_threadpool(_admit, request, await request.body(), callers)
            waits = pauses(1)
            while isinstance(answer := await run_in_threadpool(next, answers), str):
                if request.app.state.hub.is_closed or await request.is_disconnected():
                    return _fault(
                        soap.UNAVAILABLE, f"the server is stopping, but {answer} goes on. Ask for its status."
                    )
                await asyncio.sleep(next(waits))
            return Response(soap.write(f"{operation.element}Response", answer), media_type=soap.MEDIA_TYPE)
        except ClientDisconnect:
            raise
        except Exception as error:
            explained = explain(error)
            message = msgspec.json.decode(explained.body, type=ErrorReport).error
            return _fault(_CODES.get(explained.status_code, soap.INVALID), message)

    return router


def _admit(request: Request, body: bytes, callers: Callers) -> tuple[Operation, Iterator[Answer]]:
    charset = re.search(r'charset="?([\w-]+)', request.headers.get("content-type", ""), re.IGNORECASE)
    content = soap.content_of(body, charset[1] if charset else None)
    if not (operation := _BY_ELEMENT.get(soap.name_of(content))):
        raise InvalidError(unknown("request", soap.name_of(content)[:200], _BY_ELEMENT))
    asked, served, user, key = soap.read(content, operation.request), request.app.state.served, None, None
    if isinstance(asked, Signed):
        request.state.caller = caller = callers.identify(request, asked.credentials)
        check_role(caller, "viewer" if operation.name.startswith("get") else "operator")
        user, key = caller.user, start_key(Call(request))
    if not operation.response:
        instead = operation.name.removesuffix("WithCallback")
        raise InvalidError(f"this server calls nobody back. Use {instead}, and then getSessionStatus.")
    answers = Loads(lambda: served.workspace(user), key).answers(asked)
    return operation, map(_redacted, answers) if Call(request).is_viewer else answers


def _redacted(answer: Answer) -> Answer:
    if isinstance(answer, PlanStatuses | SessionStatuses):
        statuses = [
            replace(each, message=each.message and redacted_error(each.message, each.return_code))
            for each in answer.statuses
        ]
        return replace(answer, statuses=statuses)
    return answer


def _fault(code: str, message: str) -> Response:
    """With 500 whatever its cause, or SOAP clients would not show its message."""
    return Response(soap.write_fault(code, message), 500, media_type=soap.MEDIA_TYPE)

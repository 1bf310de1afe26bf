"""Errors as answers: a fitting status, and always the same body."""

import logging
from collections.abc import Mapping

from starlette.exceptions import HTTPException
from starlette.responses import Response

from loadplan.model.errors import InvalidError, LoadplanError, RefusedError
from loadplan.operations.workspace import MissingError
from loadplan.remote.declaring import ENCODER
from loadplan.remote.wire import ErrorReport
from loadplan.repository.store import RepositoryError

log = logging.getLogger(__name__)
_STATUSES = {MissingError: 404, InvalidError: 400, RefusedError: 409, RepositoryError: 503, LoadplanError: 500}


def answer(content: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(ENCODER.encode(content), status, headers, "application/json")


def explain(error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return answer(ErrorReport(error.detail, []), error.status_code, error.headers)
    for kind, status in _STATUSES.items():
        if isinstance(error, kind):
            message = str(error).encode(errors="replace").decode()
            return answer(ErrorReport(message, error.mistakes if isinstance(error, InvalidError) else []), status)
    log.error("A request failed unexpectedly.", exc_info=error)
    return answer(ErrorReport("loadplan failed unexpectedly. The server's log says where; please report it.", []), 500)

"""The console's one document, and the files that it loads. They hold nothing of a project's."""

from hashlib import sha256
from pathlib import Path

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import HTMLResponse
from starlette.convertors import PathConvertor, register_url_convertor

from loadplan.web.gate import needs

CONSOLE = Path(__file__).parent / "console"
_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_FILES = {
    path.relative_to(CONSOLE).as_posix(): path.read_bytes()
    for path in sorted(CONSOLE.rglob("*"))
    if path.suffix in _TYPES
}
# It is part of each file's address, so browsers can keep files for good and never mix those of two releases.
_DIGEST = sha256(b"".join(_FILES.values())).hexdigest()[:12]
_DOCUMENT = (CONSOLE / "index.html").read_text(encoding="utf-8")


class _PageConvertor(PathConvertor):
    regex = "(?!(?:api|static)(?:/|$)).*"


register_url_convertor("page", _PageConvertor())
router = APIRouter(dependencies=[needs("anyone")])


@router.get("/static/{name:path}")
async def static(name: str) -> Response:
    if (file := name.removeprefix(f"{_DIGEST}/")) == name or file not in _FILES:
        raise HTTPException(404, "there is no such file.")
    headers = {"Cache-Control": "max-age=31536000, immutable"}
    return Response(_FILES[file], media_type=_TYPES[Path(file).suffix], headers=headers)


@router.get("/{path:page}")
async def page(path: str) -> HTMLResponse:
    """Its addresses are relative, so that it works under any prefix of a proxy's."""
    return HTMLResponse(_DOCUMENT.replace("{static}", f"{'../' * path.count('/')}static/{_DIGEST}"))

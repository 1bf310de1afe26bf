"""The page that signs a browser in, and the files that pages load. They hold nothing of a project's."""

from pathlib import Path

from fastapi import APIRouter, HTTPException
from fastapi.responses import FileResponse, RedirectResponse

from loadplan.web.gate import needs

STATIC = Path(__file__).parent / "static"
_FILES = {path.relative_to(STATIC).as_posix(): path for path in STATIC.rglob("*") if path.is_file()}
router = APIRouter(dependencies=[needs("anyone")])


@router.get("/")
def home() -> RedirectResponse:
    return RedirectResponse("sign-in")


@router.get("/sign-in")
def sign_in() -> FileResponse:
    return FileResponse(STATIC / "sign-in.html")


@router.get("/static/{name:path}")
def static(name: str) -> FileResponse:
    if name not in _FILES:
        raise HTTPException(404, "there is no such file.")
    return FileResponse(_FILES[name], headers={"Cache-Control": "no-cache"})

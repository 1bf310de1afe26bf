"""One export's objects. They wait in a temporary file, since those of one scenario may be anywhere in the export."""

import marshal
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import IO

from loadplan.odi.importing.parsing import parse
from loadplan.odi.manifest import Row

# The classes that are read, each with the field that its objects are looked up by.
_KEYS = {
    **dict.fromkeys(("SnpScenStep", "SnpScenTask", "SnpScenTxt", "SnpVarScen", "SnpSeqScen"), "ScenNo"),
    **dict.fromkeys(("SnpLpStep", "SnpLpVar", "SnpLpStepVar"), "ILoadPlan"),
    **dict.fromkeys(("SnpTxt", "SnpTxtHeader", "SnpExpTxt", "SnpExpTxtHeader", "SnpMtxt"), "ITxt"),
    **dict.fromkeys(("SnpScen", "SnpLoadPlan", "SnpPlanAgent", "SnpVar", "SnpProject", "DwgExportSummary"), ""),
    **dict.fromkeys(("SnpContext", "SnpLschema", "SnpPschema", "SnpPschemaCont", "SnpConnect", "SnpLagent"), ""),
    "SnpScenFolder": "IScenFolder",
    "SnpVarPlanAgent": "IPlanAgent",
    "SnpFKXRef": "RefKey",
}
_BOOKKEEPING = ("FirstDate", "FirstUser", "LastUser", "GenInfo", "IntVersion", "ExtVersion", "IndChange", "GlobalId")


def number(row: Row, field: str) -> int:
    """0 if it is null, or no whole number."""
    text = row.get(field, "").strip()
    return int(text) if text.removeprefix("-").isdecimal() and len(text) < 19 else 0


class Spool:
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._end = file, 0

    def put(self, value: Row) -> int:
        data, at = marshal.dumps(value), self._end
        if self._file.tell() != at:
            self._file.seek(at)
        self._end += self._file.write(len(data).to_bytes(4) + data)
        return at

    def get(self, at: int) -> Row:
        self._file.seek(at)
        found: Row = marshal.loads(self._file.read(int.from_bytes(self._file.read(4))))
        return found


class Export:
    def __init__(self, stream: IO[bytes], file: str, spool: Spool) -> None:
        self.file, self._spool = file, spool
        self.counts: Counter[str] = Counter()
        self._places: defaultdict[tuple[str, str], array[int]] = defaultdict(lambda: array("q"))
        parse(stream, file, _KEYS, self._take)

    def _take(self, kind: str, row: Row) -> None:
        self.counts[kind] += 1
        if kind in _KEYS and (kind != "SnpFKXRef" or "RefObjFQName" in row):
            for field in _BOOKKEEPING:
                row.pop(field, None)
            self._places[kind, row.get(_KEYS[kind], "")].append(self._spool.put(row))

    def rows(self, kind: str, key: str | None = "") -> Iterator[Row]:
        return map(self._spool.get, self._places.get((kind, key), ()) if key is not None else ())

    def text(self, key: str | None, *kinds: str) -> str | None:
        """A long text, from the first of these classes that has it."""
        return next((text for kind in kinds if (text := joined(list(self.rows(kind, key))))), None)

    def full_name(self, table: str, key: str | None) -> list[str]:
        """Of an object that 12c refers to. Its parts may hold dots."""
        row = next(self.rows("SnpFKXRef", f"{table}.{key}"), {})
        name, parts = row.get("RefObjFQName", ""), []
        for length in (int(each[:6]) for each in row.get("RefObjFQNameLengths", "").split(".") if each.isdecimal()):
            parts.append(name[:length])
            name = name[length + 1 :]
        return parts

    def folders(self, row: Row) -> list[str]:
        """Those above a plan or a scenario, outermost first."""
        names: dict[str, str] = {}
        key = row.get("IScenFolder")
        while key and key not in names and (folder := next(self.rows("SnpScenFolder", key), None)):
            names[key], key = folder.get("ScenFolderName", key), folder.get("ParIScenFolder")
        above = self.full_name("SNP_SCEN_FOLDER", key) if key not in names else []
        return [*above, *reversed(names.values())]


def joined(pieces: list[Row]) -> str:
    """10g cuts a text into pieces, anywhere."""
    ordered = sorted(pieces, key=lambda piece: number(piece, "TxtOrd"))
    return "".join(piece.get("FullTxt") or piece.get("Txt", "") for piece in ordered)

"""What ODI would put into a task's text when it runs: odiRef calls and pasted variables."""

import json
import re
from collections.abc import Collection

from msgspec import Struct

from loadplan.model.values import PLACEHOLDER
from loadplan.odi.importing.jdbc import dialect_of
from loadplan.odi.importing.naming import Naming, word
from loadplan.odi.importing.topology import PREFIXES, USUAL, Sites
from loadplan.odi.manifest import Row, Variable

# A pasted value stands between these, until it is known what kind of text it is in.
PASTED = re.compile("\ue000([^\ue001]*)\ue001")
ANY_COLUMN = "*"
TIMESTAMP = "%Y-%m-%d %H:%M:%S.%f"
_BLOCK = re.compile(r"<([?@%$])(=?)(.*?)(?:\1>|\Z)", re.DOTALL)
_OPENS = re.compile(r"<[?@%$]\s*=|<[?@]|<[%$]\s")  # like '<%' is SQL
_STRING = r'(?<!\\)"(?:[^"\\]|\\.)*+"'
_CALL = re.compile(rf"(?:odi|snp)Ref\s*\.\s*(\w+)\s*\(\s*((?:{_STRING}\s*,?\s*)*+)\)")
_REFERENCE = re.compile(r"#([^\W\d]\w*)(?:\.(\w+))?")
_BUILT_IN = {
    ("getSession", "SESS_NO"): "session_id",
    ("getLoadPlanInstance", "BATCH_ID"): "instance_id",
    ("getLoadPlanInstance", "RESTART_ATTEMPTS"): "run_number",
}


class GapError(Exception):
    """This cannot be translated with its meaning intact. The message says why, and what to write instead."""


class Side(Struct):
    """A task's source or target."""

    schema: str | None = None
    context: str | None = None  # if it is forced
    technology: str = ""


def pasted(name: str) -> str:
    return f"\ue000{name}\ue001"


def escaped(text: str) -> str:
    """So that what looks like one of our placeholders stays text."""
    return PLACEHOLDER.sub(lambda match: f"${match[0]}", text) if "${" in text else text


class Texts:
    """For one scenario or plan. It notes what its texts use."""

    def __init__(self, naming: Naming, sites: Sites, name: str, variables: Collection[str]) -> None:
        self.naming, self.sites, self.name = naming, sites, name
        self.variables = {naming.claim("variable", name): name for name in variables}
        self.sequences: dict[str, Row] = {}
        self.columns: Collection[str] = ()  # words that the task's source may give as columns, in lower case
        self.used: set[str] = set()
        self.notes: dict[str, None] = {}

    def declared(self, name: str) -> Variable | None:
        """By our name."""
        return self.naming.manifest.variables.get(self.variables.get(name, ""))

    def variable(self, name: str) -> str | None:
        """Our name for PROJECT.NAME or NAME."""
        found = [ours for ours, theirs in self.variables.items() if name in (theirs, theirs.partition(".")[2])]
        if len(found) > 1:
            raise GapError(f"{name} is a variable of several projects. Write the one that is meant.")
        return found[0] if found else None

    def use(self, name: str) -> str:
        if name.startswith("?"):
            raise GapError(f"#{name[1:]} is no variable of this scenario. Write the value that is meant.")
        if name in self.variables:
            self.used.add(self.variables[name])
        return name

    def plain(self, text: str, side: Side) -> str:
        """For a path or a value, where placeholders need no care."""
        return self.filled(self.expand(text, side, is_sql=False))

    def filled(self, expanded: str) -> str:

        def placeholder(match: re.Match[str]) -> str:
            declared = self.declared(match[1])
            if declared and declared.secret:
                raise GapError(f"it passes on the secret {match[1]}. Use that variable where it is needed.")
            return f"${{{self.use(match[1])}}}"

        return PASTED.sub(placeholder, escaped(expanded))

    def expand(self, text: str, side: Side, *, is_sql: bool, other: Side | None = None) -> str:
        """With each pasted value marked. `other` is the source, if this is the target."""
        if re.search("[\ue000\ue001]", text):
            raise GapError("it holds characters of Unicode's private area. Write it by hand.")
        pieces, at = [], 0
        while (opening := _OPENS.search(text, at)) and (block := _BLOCK.match(text, opening.start())):
            literal = text[at : block.start()]
            pieces += [escaped(literal) if is_sql else literal, self._block(block, side, other or side, is_sql)]
            at = block.end()
        return _REFERENCE.sub(self._reference, "".join([*pieces, escaped(text[at:]) if is_sql else text[at:]]))

    def _reference(self, match: re.Match[str]) -> str:
        whole, first = match[0][1:], match[1]
        if name := self.variable(whole):
            return pasted(name)
        if first.lower() in self.columns:
            return pasted(f"row.{first}") + whole[len(first) :]
        if name := self.variable(first):
            return pasted(name) + whole[len(first) :]
        projects = {"GLOBAL", *(name.partition(".")[0] for name in self.naming.manifest.variables)}
        is_longer = any(first.startswith(name.partition(".")[2] or name) for name in self.variables.values())
        if (match[2] and first in projects) or is_longer or whole.endswith(("_NEXTVAL", "_CURRVAL")):
            return pasted(f"?{whole}")
        return pasted(f"row.{first}") + whole[len(first) :] if ANY_COLUMN in self.columns else match[0]

    def _block(self, block: re.Match[str], side: Side, source: Side, is_sql: bool) -> str:
        code = block[3].strip().removesuffix(";")
        if block[2] and re.fullmatch(rf"{_STRING}(?:\s*\+\s*{_STRING})*+", code):
            return "".join(_strings(code))
        if not block[2] or not (call := _CALL.fullmatch(code)):
            raise GapError("it holds Java that ODI runs to make the text. Write the text that results.")
        match (call[1], *_strings(call[2])):
            case (method, what) if (method, what) in _BUILT_IN:
                return pasted(_BUILT_IN[method, what])
            case ("getSession", "SESS_NAME"):
                return self.name
            case ("getContext", "CTX_CODE") | ("getSession", "CONTEXT_CODE"):
                return pasted(self.naming.claim("own", "odi_context"))
            case ("getInfo", "DEST_DDL_NULL") if self.dialect(side) != "generic":
                return "NULL"
            case ("getInfo", "DEST_SCHEMA" | "DEST_WORK_SCHEMA" | "SRC_SCHEMA" | "SRC_WORK_SCHEMA" as what):
                return self._schema(side if "DEST" in what else source, "W" if "WORK" in what else "D", is_sql)
            case ("getSchemaName", *where) if len(where) <= 3:
                return self._schema(_located(side, where[:-1]), where[-1] if where else "D", is_sql)
            case ("getObjectName", name, *where) if len(where) <= 1:
                return self.object(name, side, where[0] if where else "D", is_sql)
            case ("getObjectName", "L", name, *where) if 1 <= len(where) <= 3:
                return self.object(name, _located(side, where[:-1]), where[-1], is_sql)
        raise GapError(f"odiRef.{call[1]}({call[2][:80]}) has no counterpart. Write the text that it gives.")

    def _schema(self, side: Side, location: str, is_sql: bool) -> str:
        if "%CATALOG" in self._physical(side, "LocObjPattern"):
            raise GapError("it asks for a schema's name without its catalog. Add that under schemas, and use it here.")
        return self._qualifier(side, location, is_sql)

    def _qualifier(self, side: Side, location: str, is_sql: bool) -> str:
        if not side.schema or location not in ("D", "W", "A"):
            raise GapError(f"it names no logical schema, or the unknown location '{location}'. Write the name out.")
        key = f"{'W' if location == 'W' else 'D'}|{side.context or ''}|{side.schema}"
        wanted = _logical_name(side) + "_work" * (location == "W")
        if is_sql:
            return f"${{schema.{self.naming.claim('schema', key, wanted)}}}"
        return pasted(self.naming.claim("path", key, f"{wanted}_path"))

    def object(self, name: str, side: Side, location: str, is_sql: bool, mask: str = "LocObjPattern") -> str:
        name = re.sub("%(" + "|".join(PREFIXES) + ")", lambda match: self._physical(side, PREFIXES[match[1]]), name)
        name = name.replace("%UNIQUE_STEP_TAG", pasted("session_id"))
        pattern = self._physical(side, mask) if is_sql or self.sites.of(side.schema or "") else "%SCHEMA/%OBJECT"
        parts = re.fullmatch(r"([^%]*)((?:%CATALOG\.)?%SCHEMA|%CATALOG)?([./\\]?)%OBJECT([^%]*)", pattern)
        if not parts or re.search("%[A-Z]", name):
            raise GapError(f"the name {name} or its mask {pattern} has an unknown part. Write the name out.")
        if not parts[2] or ((sites := self.sites.of(side.schema or "")) and not any(s.qualifier(False) for s in sites)):
            return f"{parts[1]}{name}{parts[4]}"
        return f"{parts[1]}{self._qualifier(side, location, is_sql)}{parts[3]}{name}{parts[4]}"

    def _physical(self, side: Side, field: str) -> str:
        found = {site.physical.get(field, USUAL[field]) for site in self.sites.of(side.schema or "", side.context)}
        if len(found) > 1:
            raise GapError(f"the prefixes or masks of {side.schema} differ between contexts. Write the name out.")
        return found.pop() if found else USUAL[field]

    def dialect(self, side: Side) -> str:
        servers = [site.server for site in self.sites.of(side.schema or "", side.context) if site.server]
        dialects = {server.dialect for server in servers}
        if None in dialects:
            raise GapError(
                f"{side.schema} is no database: ODI's own driver runs this. Write it as a mapping or a script."
            )
        if not dialects and side.schema:
            self.notes[
                f"The topology of {side.schema} was not known, so ODI's usual prefixes and names were assumed. "
                "Import this again together with it."
            ] = None
        return min(filter(None, dialects), default=dialect_of(side.technology) or "oracle")

    def connection(self, side: Side) -> str:
        if not side.schema:
            raise GapError("it names no logical schema. Give it a connection.")
        if side.context:
            self.notes[f"As in ODI, a task uses {side.schema} of {side.context} in whatever context it runs."] = None
        return self.naming.claim("connection", f"{side.context or ''}|{side.schema}", _logical_name(side))


def _logical_name(side: Side) -> str:
    return word(f"{side.schema} in {side.context}" if side.context else side.schema or "")


def _located(side: Side, where: list[str]) -> Side:
    """`where` is a logical schema and a context, as far as they are given."""
    schema, context = [*where, "", ""][:2]
    if "#" in schema + context:
        raise GapError("a variable chooses its logical schema or context. Write one task for each.")
    return Side(schema or side.schema, context or (side.context if schema in ("", side.schema) else None))


def _strings(java: str) -> list[str]:
    try:
        return [json.loads(each.replace("\\'", "'"), strict=False) for each in re.findall(_STRING, java)]
    except ValueError:
        raise GapError("it holds a Java string with an unknown escape. Write the text out.") from None

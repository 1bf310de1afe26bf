"""Reads an export as a stream of objects, holding one at a time."""

import codecs
import re
from collections.abc import Callable, Collection
from typing import IO
from xml.parsers import expat

from loadplan.model.errors import InvalidError
from loadplan.odi.importing.inputs import ROOT
from loadplan.odi.manifest import Row

MAX_OBJECT = 32 << 20
MAX_DEPTH = 20
_CHUNK = 1 << 16
_DECLARED = re.compile(rb"\s*<\?xml[^>]*?encoding\s*=\s*['\"]([\w.:-]+)")
_SECRET_FIELD = re.compile(r"Pass$|Passw|Pwd|Credential|EncKey", re.IGNORECASE)
_NULL = re.compile(r"null|\n[ \t]*null\n[ \t]*")  # an editor that formats XML may give it a line of its own
_AGAIN = "Export it again."


def parse(stream: IO[bytes], file: str, wanted: Collection[str], take: Callable[[str, Row], None]) -> None:
    """Calls `take` with each object's class and fields. Those of a class that is not `wanted` are left out."""
    _Parser(file, wanted, take).read(stream)


def _encoding(head: bytes) -> str:
    """An editor that adds a byte-order mark leaves the declaration as it was."""
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    return declared[1].decode() if (declared := _DECLARED.match(head)) else "utf-8-sig"


class _Parser:
    def __init__(self, file: str, wanted: Collection[str], take: Callable[[str, Row], None]) -> None:
        self.file, self.wanted, self.take = file, wanted, take
        # It is given text, because expat itself knows no encoding with several bytes to a character but Unicode's.
        self.expat = expat.ParserCreate("utf-8")
        self.expat.buffer_text = True
        self.expat.StartElementHandler, self.expat.EndElementHandler = self._start, self._end
        self.expat.StartCdataSectionHandler, self.expat.StartDoctypeDeclHandler = self._cdata, self._doctype
        self.expat.EndCdataSectionHandler = self._cdata_end
        self.depth = self.pending = 0
        self.kind, self.row = "", Row()
        self.field: dict[str, str] | None = None
        self.text: list[str] = []
        self.is_quoted = False
        self.quoted_until = 0  # the pieces of `text` up to the end of the last CDATA section

    def read(self, stream: IO[bytes]) -> None:
        encoding = _encoding(chunk := stream.read(_CHUNK))
        try:
            b" ".decode(encoding, "ignore")  # which refuses codecs that are not for text, such as zlib
            decoder = codecs.getincrementaldecoder(encoding)()
            self.expat.Parse(decoder.decode(chunk).lstrip())
            while chunk := stream.read(max(_CHUNK, self.pending)):  # expat scans an unfinished tag anew each time
                self.pending += len(chunk)
                if self.pending > MAX_OBJECT:
                    raise self._refusal(f"an object is larger than {MAX_OBJECT >> 20} MB, which none of ODI's is.")
                self.expat.Parse(decoder.decode(chunk))
        except LookupError:
            raise self._refusal(f"it declares the unknown encoding '{encoding}'. Export it as UTF-8.") from None
        except UnicodeError:
            name = encoding.removesuffix("-sig")
            raise self._refusal(f"what follows is not {name}. Put the right encoding in its first line.") from None
        except expat.ExpatError as error:
            raise self._refusal(f"this is not valid XML: {expat.ErrorString(error.code)}. {_AGAIN}") from None
        try:
            self.expat.Parse("", True)
        except expat.ExpatError:
            raise self._refusal(f"the file ends before </{ROOT}>, so it was cut short. {_AGAIN}") from None

    def _refusal(self, message: str) -> InvalidError:
        return InvalidError(f"{self.file}:{self.expat.CurrentLineNumber}: {message}")

    def _doctype(self, *_: object) -> None:
        raise self._refusal(
            f"it has a DOCTYPE, whose entities could read files or fill memory. ODI writes none. {_AGAIN}"
        )

    def _cdata(self) -> None:
        if not self.is_quoted:
            self._drop_indent(0)
        self.is_quoted = True

    def _cdata_end(self) -> None:
        self.quoted_until = len(self.text)

    def _drop_indent(self, start: int) -> None:
        """ODI writes nothing around a CDATA section, but an editor that formats XML does."""
        if "".join(self.text[start:]).isspace():
            del self.text[start:]

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self.depth += 1
        if self.depth == 3:
            if tag == "Field" and self.kind in self.wanted:
                self.field, self.text, self.is_quoted = attributes, [], False
                self.expat.CharacterDataHandler = self.text.append
        elif self.depth == 2:
            self.kind, self.row = attributes.get("class", "").rpartition(".")[2] if tag == "Object" else "", {}
        elif self.depth == 1 and tag != ROOT:
            raise self._refusal(f"this is not an export of ODI, which starts with <{ROOT}>.")
        elif self.depth > MAX_DEPTH:
            raise self._refusal(f"elements are nested more than {MAX_DEPTH} deep, and ODI's are not. {_AGAIN}")

    def _end(self, _: str) -> None:
        self.depth -= 1
        if self.depth == 2 and self.field is not None:
            if self.is_quoted:
                self._drop_indent(self.quoted_until)
            name, text = self.field.get("name", ""), "".join(self.text)
            is_null = _NULL.fullmatch(text) and not (self.is_quoted and self.field.get("type") == "java.lang.String")
            if text and not is_null and not _SECRET_FIELD.search(name):
                self.row[name] = text
            self.field = self.expat.CharacterDataHandler = None
        elif self.depth == 1:
            self.pending = 0
            if self.kind:
                self.take(self.kind, self.row)

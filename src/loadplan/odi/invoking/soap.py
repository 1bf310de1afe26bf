"""Messages as SOAP 1.1, and back."""

from functools import cache
from typing import Any, TypeVar
from xml.etree.ElementTree import Element, ParseError, SubElement, TreeBuilder, tostring

import msgspec
from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser
from msgspec import Struct, inspect

from loadplan.model.errors import InvalidError, unknown
from loadplan.odi.agent import NAMESPACE, SOAP
from loadplan.odi.invoking.messages import NOT_TEXT, Part

P = TypeVar("P", bound=Part)
MEDIA_TYPE = "text/xml; charset=utf-8"
MAX_ELEMENTS = 20_000
# Fault codes. What follows the dot tells the scripts how to exit.
INVALID, REFUSED, UNAVAILABLE, BROKEN = "Client.Invalid", "Client.Refused", "Server.Unavailable", "Server"
_NIL = "{http://www.w3.org/2001/XMLSchema-instance}nil"


class _Builder(TreeBuilder):
    elements = 0

    def start(self, tag: str, attrs: dict[str, str], /) -> Element:
        self.elements += 1
        if self.elements > MAX_ELEMENTS:
            raise InvalidError(f"the message has over {MAX_ELEMENTS:,} elements.")
        return super().start(tag, attrs)


def content_of(message: bytes, encoding: str | None = None) -> Element:
    """The one element in its body. `encoding` is what HTTP states, which wins over the XML's own."""
    try:
        parser = DefusedXMLParser(target=_Builder(), encoding=encoding, forbid_dtd=True)
        parser.feed(message.lstrip())
        envelope: Element = parser.close()
    except DefusedXmlException:
        raise InvalidError("a SOAP message has no DOCTYPE and no entities.") from None
    except (ParseError, ValueError, LookupError) as error:
        raise InvalidError(f"the message is not XML: {error}.") from None
    if envelope.tag != f"{{{SOAP}}}Envelope" or len(found := envelope.findall(f"{{{SOAP}}}Body/*")) != 1:
        raise InvalidError(f"the message must be SOAP 1.1: an Envelope of {SOAP} with one element in its Body.")
    return found[0]


def name_of(element: Element) -> str:
    return element.tag.rpartition("}")[2]


@cache
def fields_of(kind: type[Struct]) -> dict[str, tuple[inspect.Field, inspect.Type, bool]]:
    """By the name of its element: each with the type of that, and whether it repeats."""
    info, found = inspect.type_info(kind), dict[str, tuple[inspect.Field, inspect.Type, bool]]()
    assert isinstance(info, inspect.StructType)
    for field in info.fields:
        inner = field.type.types[0] if isinstance(field.type, inspect.UnionType) else field.type
        found[field.encode_name] = (
            (field, inner.item_type, True) if isinstance(inner, inspect.ListType) else (field, inner, False)
        )
    return found


def read(element: Element, kind: type[P]) -> P:
    try:
        return msgspec.convert(_plain(element, kind), kind, strict=False)
    except msgspec.ValidationError as error:
        raise InvalidError(f"{name_of(element)} is wrong: {error}.") from None


def _plain(element: Element, kind: type[Struct]) -> dict[str, Any]:
    """Order and namespaces are forgiven. So is an empty element in place of none, as toolkits send it."""
    fields, found = fields_of(kind), dict[str, Any]()
    for child in element:
        if (name := name_of(child)) not in fields:
            raise InvalidError(unknown(f"element in {name_of(element)}:", name[:200], fields))
        (field, inner, repeats), text = fields[name], child.text or ""
        if child.get(_NIL) in ("true", "1") or not (field.required or text.strip() or len(child)):
            continue
        if isinstance(inner, inspect.StructType):
            value: object = _plain(child, inner.cls)
        elif len(child):
            raise InvalidError(f"{name} holds text, and no elements.")
        else:
            value = text if isinstance(inner, inspect.StrType) else text.strip()
        if repeats:
            found.setdefault(name, []).append(value)
        elif found.setdefault(name, value) != value:
            raise InvalidError(f"{name} is given twice. Keep one.")
    return found


def write(name: str, part: Part) -> bytes:
    content = Element(f"odi:{name}", {"xmlns:odi": NAMESPACE})
    _fill(content, msgspec.to_builtins(part))
    return _enveloped(content)


def write_fault(code: str, message: str) -> bytes:
    _fill(fault := Element("soap:Fault"), {"faultcode": f"soap:{code}", "faultstring": message})
    return _enveloped(fault)


def _fill(element: Element, value: object) -> None:
    if not isinstance(value, dict):
        element.text = NOT_TEXT.sub("\ufffd", str(value).lower() if isinstance(value, bool) else str(value))
        return
    for name, inside in value.items():
        for each in inside if isinstance(inside, list) else [inside] * (inside is not None):
            _fill(SubElement(element, name), each)


def _enveloped(content: Element) -> bytes:
    envelope = Element("soap:Envelope", {"xmlns:soap": SOAP})
    SubElement(envelope, "soap:Body").append(content)
    text: bytes = tostring(envelope, "utf-8", xml_declaration=True)
    return text.replace(b"\r", b"&#13;")  # or a parser would make it a line feed

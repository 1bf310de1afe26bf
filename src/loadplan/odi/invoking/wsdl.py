"""The service's description. Its service, port and binding have ODI's names, which generated clients look for."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from msgspec import Struct, inspect

from loadplan.odi.agent import NAMESPACE
from loadplan.odi.invoking.messages import OPERATIONS
from loadplan.odi.invoking.soap import fields_of

_PREFIXES = {
    "xmlns": "http://schemas.xmlsoap.org/wsdl/",
    "xmlns:soap": "http://schemas.xmlsoap.org/wsdl/soap/",
    "xmlns:xsd": "http://www.w3.org/2001/XMLSchema",
    "xmlns:odi": NAMESPACE,
}
_SIMPLE = {inspect.StrType: "xsd:string", inspect.IntType: "xsd:long", inspect.BoolType: "xsd:boolean"}


def wsdl(address: str) -> bytes:
    top = Element("definitions", _PREFIXES, targetNamespace=NAMESPACE)
    schema = SubElement(SubElement(top, "types"), "xsd:schema", targetNamespace=NAMESPACE)
    port_type = Element("portType", name="requestPortType")
    binding = Element("binding", name="InvokeRequestSOAP11Binding", type="odi:requestPortType")
    SubElement(binding, "soap:binding", style="document", transport="http://schemas.xmlsoap.org/soap/http")
    for name, element, request, response in OPERATIONS:
        if not response:
            continue
        abstract, bound = (SubElement(parent, "operation", name=name) for parent in (port_type, binding))
        SubElement(bound, "soap:operation", soapAction=NAMESPACE + name)
        for way, ending, kind in (("input", "Request", request), ("output", "Response", response)):
            _describe(SubElement(schema, "xsd:element", name=element + ending), kind)
            message = SubElement(top, "message", name=name + ending)
            SubElement(message, "part", name="part1", element=f"odi:{element}{ending}")
            SubElement(abstract, way, message=f"odi:{name}{ending}")
            SubElement(SubElement(bound, way), "soap:body", use="literal")
    top.extend([port_type, binding])
    service = SubElement(top, "service", name="OdiInvoke")
    port = SubElement(service, "port", name="OdiInvokeRequestSOAP11port0", binding="odi:InvokeRequestSOAP11Binding")
    SubElement(port, "soap:address", location=address)
    indent(top)
    text: bytes = tostring(top, "utf-8", xml_declaration=True)
    return text


def _describe(element: Element, kind: type[Struct]) -> None:
    sequence = SubElement(SubElement(element, "xsd:complexType"), "xsd:sequence")
    for name, (field, inner, repeats) in fields_of(kind).items():
        occurs = {"minOccurs": str(int(field.required)), "maxOccurs": "unbounded" if repeats else "1"}
        child = SubElement(sequence, "xsd:element", {"name": name} | occurs)
        if isinstance(inner, inspect.StructType):
            _describe(child, inner.cls)
        else:
            child.set("type", _SIMPLE[type(inner)])

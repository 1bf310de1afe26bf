"""Contexts, data servers, and logical and physical schemas."""

from collections import defaultdict

from msgspec import Struct

from loadplan.odi.importing.exports import Export
from loadplan.odi.importing.jdbc import read_server
from loadplan.odi.importing.passwords import without_passwords
from loadplan.odi.manifest import Row, Server, Topology

_NAMES = {  # by class: its table, its id and its name
    "SnpContext": ("SNP_CONTEXT", "IContext", "ContextName"),
    "SnpLschema": ("SNP_LSCHEMA", "ILschema", "LschemaName"),
    "SnpPschema": ("SNP_PSCHEMA", "IPschema", "ExtName"),
    "SnpConnect": ("SNP_CONNECT", "IConnect", "ConName"),
}
PREFIXES = {"COL_PRF": "ColPrfTab", "INT_PRF": "IntPrfTab", "ERR_PRF": "ErrPrfTab", "IDX_PRF": "IdxPrfTab"}
PREFIXES |= {"JRN_PRF_TAB": "JrnPrfTab", "JRN_PRF_VIE": "JrnPrfVie", "JRN_PRF_TRG": "JrnPrfTrg"}
USUAL = {"ColPrfTab": "C$_", "IntPrfTab": "I$_", "ErrPrfTab": "E$_", "IdxPrfTab": "IX$_", "JrnPrfTab": "J$"}
USUAL |= {"JrnPrfVie": "JV$", "JrnPrfTrg": "T$"}
USUAL |= {"LocObjPattern": "%SCHEMA.%OBJECT", "LocSeqPattern": "%SCHEMA.%OBJECT.nextval"}
USUAL |= {"LocSeqCurrPattern": "%SCHEMA.%OBJECT.currval"}
_PHYSICAL = ("SchemaName", "WschemaName", "CatalogName", "WcatalogName", *USUAL)


def learn(topology: Topology, export: Export) -> None:
    own = {
        f"{kind}.{row.get(key)}": row.get(name) or row.get("ContextCode") or f"{kind}.{row.get(key)}"
        for kind, (_, key, name) in _NAMES.items()
        for row in export.rows(kind)
    }
    topology.ids |= own

    def named(kind: str, row: Row) -> str:
        table, key, _ = _NAMES[kind]
        return own.get(id_ := f"{kind}.{row.get(key)}") or [id_, *export.full_name(table, row.get(key))][-1]

    for row in (row for row in export.rows("SnpContext") if "ContextCode" in row):
        topology.contexts[named("SnpContext", row)] = row["ContextCode"]
        if row.get("DefCont") == "1":
            topology.default_context = row["ContextCode"]
    for row in export.rows("SnpConnect"):
        server = read_server(export.text(row.get("ITxtJavaUrl"), "SnpMtxt") or "", row.get("UserName"))
        server.on_connect = row.get("OnConCmd") and without_passwords(row["OnConCmd"], is_sql=True)
        if server.on_connect != row.get("OnConCmd"):
            server.notes.append("its on_connect held a password. Write ${env.NAME} in place of the stars.")
        if "OnDcnCmd" in row:
            server.notes.append("its command on disconnecting is not run.")
        topology.servers[named("SnpConnect", row)] = server
    for row in export.rows("SnpPschema"):
        kept = {field: row[field] for field in _PHYSICAL if field in row}
        topology.physical[named("SnpPschema", row)] = kept | {"server": named("SnpConnect", row)}
    links = {link[:2]: link for link in topology.links}
    for row in export.rows("SnpPschemaCont"):
        link = named("SnpContext", row), named("SnpLschema", row), named("SnpPschema", row)
        links.pop(link[:2], None)  # the latest comes last, and wins over one that is known by its ids
        links[link[:2]] = link
    topology.links = list(links.values())


class Site(Struct):
    """Where a logical schema is, in one context."""

    physical: Row
    server_name: str
    server: Server | None

    def qualifier(self, is_work: bool) -> str | None:
        """What stands before an object's name: a schema, with its catalog where that belongs, or a folder."""
        mask = self.physical.get("LocObjPattern", USUAL["LocObjPattern"]).partition("%OBJECT")[0][:-1] or "%SCHEMA"
        for part, data, work in (("%SCHEMA", "SchemaName", "WschemaName"), ("%CATALOG", "CatalogName", "WcatalogName")):
            mask = mask.replace(part, (is_work and self.physical.get(work)) or self.physical.get(data, ""))
        return mask.strip(".") or None


class Sites:
    def __init__(self, topology: Topology) -> None:
        self.by_schema: defaultdict[str, dict[str, Site]] = defaultdict(dict)
        for link in topology.links:
            context, schema, name = (topology.ids.get(each, each) for each in link)
            if context in topology.contexts and name in topology.physical and not schema.startswith("SnpLschema."):
                server = topology.ids.get(key := topology.physical[name]["server"], key)
                site = Site(topology.physical[name], server, topology.servers.get(server))
                self.by_schema[schema][topology.contexts[context]] = site

    def of(self, schema: str, context: str | None = None) -> list[Site]:
        """In that context, or in each."""
        return [site for code, site in self.by_schema.get(schema, {}).items() if context in (None, code)]

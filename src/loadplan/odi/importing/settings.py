"""loadplan.yaml: the topology and the variables of all that has been imported."""

from loadplan.odi.importing.naming import Naming, word
from loadplan.odi.importing.rendering import Document, stated
from loadplan.odi.importing.topology import Site, Sites
from loadplan.odi.manifest import MANIFEST, PARENT, Variable


def from_environment(*parts: str) -> str:
    return f"${{env.{word('_'.join(parts)).upper()}}}"


class Settings:
    def __init__(self, naming: Naming) -> None:
        self.naming, self.manifest = naming, naming.manifest
        self.sites, self.default = Sites(self.manifest.topology), self.manifest.topology.default_context
        self.notes: dict[str, None] = {}

    def document(self) -> Document:
        manifest = self.manifest
        for schema, sites in self.sites.by_schema.items():
            if any(site.server and site.server.dialect for site in sites.values()):
                self.naming.claim("connection", f"|{schema}", word(schema))
        for code in sorted({*manifest.topology.contexts.values()} - {self.default}):
            self.naming.claim("context", code)
        own = self._context(self.default)
        variables = {
            ours: _declaration(ours, manifest.variables[theirs])
            for theirs, ours in manifest.names.get("variable", {}).items()
            if theirs in manifest.variables
        }
        variables |= {name: {"default": value} for name, value in own.pop("variables", {}).items()}
        if name := manifest.names.get("own", {}).get(PARENT, ""):
            variables[name] = {"description": "The session whose children are started and waited for."}
        for name, value in manifest.agent.items():
            variables[self.naming.claim("own", name)] = {"default": value} | (
                {"secret": True} if "password" in name else {}
            )
        contexts = {ours: self._context(code) for code, ours in sorted(manifest.names.get("context", {}).items())}
        heading = (
            f"Imported from ODI. Its default context, {self.default}, is the project itself: give no --context for it."
        )
        return (
            {"#": "\n".join([heading, *self.notes]), "bundle": [MANIFEST]}
            | own
            | stated(
                agents={name: ["local"] for name in manifest.names.get("agent", {}).values()} or None,
                variables=dict(sorted(variables.items())) or None,
                contexts=contexts or None,
            )
        )

    def _context(self, code: str) -> Document:
        """All is stated in each, so that no context falls back to another's database or folder."""
        names, connections = self.manifest.names, Document()
        for key, name in names.get("connection", {}).items():
            site, context = self._site(key, code)
            connections |= self._connection(name, site, context)
        schemas, paths = (
            {name: self._place(key, name, code) for key, name in names.get(kind, {}).items()}
            for kind in ("schema", "path")
        )
        if name := names.get("own", {}).get("odi_context", ""):
            paths[name] = code
        return stated(connections=connections or None, schemas=schemas or None, variables=paths or None)

    def _site(self, key: str, code: str) -> tuple[Site | None, str]:
        """With the start of the environment variables that stand in for what is unknown."""
        forced, _, schema = key.partition("|")
        context = forced or code
        return next(iter(self.sites.of(schema, context)), None), "" if context == self.default else context

    def _place(self, key: str, name: str, code: str) -> str:
        site, context = self._site(key[2:], code)
        return (site and site.qualifier(is_work=key[0] == "W")) or from_environment(
            context, name, "schema" * (not name.endswith("_path"))
        )

    def _connection(self, name: str, site: Site | None, context: str) -> Document:
        if not site or not (server := site.server):
            return {name: from_environment(context, name, "url")}
        self.notes |= {f"Data server {site.server_name}: {note}": None for note in server.notes}
        if not server.url:
            comment = {f"#{name}": f"In ODI: {server.jdbc or 'a JNDI source'}"}
            url, password = from_environment(site.server_name, "url"), None
        else:
            comment, url = {}, server.url
            password = from_environment(site.server_name, "password") if server.has_password else None
        details = stated(url=url, password=password, on_connect=server.on_connect)
        return comment | {name: details if len(details) > 1 else url}


def _declaration(name: str, variable: Variable) -> Document:
    if variable.secret:
        return {"secret": True, "default": from_environment(name)}
    return stated(
        type=variable.type if variable.type != "text" else None,
        default=variable.default,
        keep=variable.keep,
        hand_on=True if variable.keep else None,
        nullable=True if variable.default is None and variable.keep else None,
    )

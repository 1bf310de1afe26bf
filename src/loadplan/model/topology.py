"""Logical connections, schemas and agents, resolved to physical ones in a context."""

import os
import re
from pathlib import Path
from urllib.parse import parse_qsl, quote, unquote, unquote_plus

from msgspec import Struct

from loadplan.model.errors import InvalidError, Mistake, Place, unknown
from loadplan.model.specs import ConnectionSpec, ContextSpec, ProjectSpec

DIALECTS = {
    "duckdb": "duckdb",
    "sqlite": "sqlite",
    "postgresql": "postgresql",
    "postgres": "postgresql",
    "mysql": "mysql",
    "mariadb": "mysql",
    "oracle": "oracle",
    "mssql": "mssql",
}
ALCHEMY_DIALECTS = ("mssql", "generic")  # which have no adapter of their own
THROUGH_ALCHEMY = ("adapter", "sqlalchemy")  # a URL option
FILE_DIALECTS = ("duckdb", "sqlite")
MEMORY = ":memory:"
ENV = re.compile(r"\$\{env\.(\w+)\}")
_NOT_ENV = re.compile(r"\$\{(?!env\.\w+\})[^}]{0,200}+\}")
# The password runs to the last "@", so that one pasted without URL-encoding still never shows.
_PASSWORD = re.compile(r"^([\w+]+://[^:/@]*):(.*)@")
# Some drivers take a token, or a whole login, as an option. The name of a file that holds one is no secret.
_SECRET_OPTION = re.compile(
    r"(?i)([?&;](?=[^=&;?]*(?:secret|pass|pwd|(?<!ssl)(?<!ssl_)key(?!s)|token|odbc_connect))"
    r"[^=&;?]*+(?<!file)(?<!path)=)((?:\{[^}]{0,200}+\}|(?!;[\w ]++=|;$)[^&])++)"
)
_PASSWORD_OPTION = re.compile(r"(?<=[?&])(ssl|ssl_key_|wallet_)?password=([^&]*)&?")
# These say how to talk to a database, and never which one it is.
_MANNER_OPTION = re.compile(
    r"(?<=[?&])(?:ssl\w*|\w+_timeout|keepalives\w*|application_name|charset|local_infile|max_allowed_packet)=[^&]*&?"
)
_TAKES_CREDENTIALS = re.compile(r"secret|pass(?:word|wd)|pwd|key\b|token|identified|://|\(\s*type\b", re.IGNORECASE)


class UnsetEnvError(ValueError):
    def __init__(self, name: str) -> None:
        super().__init__(f"the environment variable {name} is not set. Export it, then try again.")
        self.name = name


def expand_env(text: str) -> str:
    try:
        return ENV.sub(lambda match: os.environ[match[1]], text)
    except KeyError as missing:
        raise UnsetEnvError(missing.args[0]) from None


def split_password(url: str) -> tuple[str, str | None]:
    """The URL without its password, and the password."""
    if match := _PASSWORD_OPTION.search(url):  # sslpassword too
        rest, password = split_password(url.replace(match[0], "").rstrip("?&"))
        return rest, password if match[1] and password else unquote(match[2])
    if match := _PASSWORD.match(url):
        return f"{match[1]}@{url[match.end() :]}", unquote(match[2])
    return url, None


def storable_url(url: str) -> str:
    """Without its secrets, but with all that tells which database it is."""

    def hide(option: re.Match[str]) -> str:
        if option[1].lower().endswith("odbc_connect="):
            login = f";{unquote_plus(option[2])}"
            hidden = _SECRET_OPTION.sub(hide, login)
            return option[0] if hidden == login else option[1] + quote(hidden[1:], safe="*")
        return option[0] if option[2].lower() in ("true", "false", "yes", "no") else f"{option[1]}***"

    return _SECRET_OPTION.sub(hide, split_password(url)[0])


class Connection(Struct, frozen=True):
    """A physical database."""

    name: str
    dialect: str
    url: str  # never with the password
    password: str | None = None
    path: str | None = None  # of a file database
    options: tuple[tuple[str, str], ...] = ()
    max_sessions: int | None = None
    on_connect: tuple[str, ...] = ()
    key_password: str | None = None  # of a client certificate
    receipts: bool = True
    credentials: tuple[str, ...] = ()  # that `on_connect` takes from the environment
    unset: Mistake | None = None  # why this machine cannot make it, though an agent may

    @property
    def secrets(self) -> list[str | None]:
        found = _SECRET_OPTION.findall(f"{self.url}&{self._odbc_login}")
        values = [value for _, value in found if len(value) > len("false")]  # not a switch
        return [self.password, self.key_password, *self.credentials, *values, *map(unquote_plus, values)]

    @property
    def shown_url(self) -> str:
        return _SECRET_OPTION.sub(r"\1***", self.url)

    @property
    def _odbc_login(self) -> str:
        return dict(self.options).get("odbc_connect", "")

    @property
    def opens_files(self) -> bool:
        """Whether its driver resolves a script's paths, from this process's working folder."""
        return self.dialect in FILE_DIALECTS or "local_infile" in dict(self.options)

    @property
    def takes_mappings(self) -> bool:
        """As their target. Any connection can be a source."""
        return self.dialect in ("duckdb", "mysql", "postgresql", "sqlite")

    @property
    def identity(self) -> str:
        """The same for all connections to one database, as far as their URLs can tell."""
        if self.path:
            return self.path
        url = _MANNER_OPTION.sub("", re.sub(r"(?<=//)[^/]*@|:(?:5432|3306|1521)(?=/)", "", self.shown_url))
        login = _SECRET_OPTION.sub("", f";{self._odbc_login}").rstrip(";")  # it names the database too
        return url.rstrip("?&").replace("127.0.0.1", "localhost") + login

    def __repr__(self) -> str:
        return f"Connection({self.name!r}, {self.shown_url!r})"


def parse_connection(name: str, spec: ConnectionSpec, folder: Path) -> Connection:
    """Raises ValueError with a message for the user."""
    if _NOT_ENV.search(spec.url or "") or _NOT_ENV.fullmatch(spec.password or ""):
        raise ValueError("an environment variable is written ${env.NAME}.")
    url, password = split_password(whole := expand_env(spec.url or "").strip())
    key_password = next((unquote(value) for ssl, value in _PASSWORD_OPTION.findall(whole) if ssl), None)
    if not (match := re.fullmatch(r"(\w+)(?:\+\w+)?://([^?]*)(?:\?(.*))?", url, re.DOTALL)):
        raise ValueError("it needs a URL, such as duckdb:///warehouse.duckdb or postgresql://user@host/database.")
    options = tuple(parse_qsl(match[3] or ""))
    dialect = _dialect(match[1].lower(), THROUGH_ALCHEMY in options)
    path = None
    if dialect in FILE_DIALECTS:
        if match[2] and not match[2].startswith("/"):
            raise ValueError(f"a file's URL has three slashes: {dialect}:///{match[2]}")
        path = match[2][1:] or MEMORY
        if path != MEMORY:
            path = os.path.realpath(folder / Path(path).expanduser())
    if spec.password is not None:
        password = expand_env(spec.password)
    on_connect = tuple(map(expand_env, spec.on_connect))
    if dialect not in ALCHEMY_DIALECTS:
        url = f"{dialect}://{url.partition('://')[2]}"
    sensitive = "\n".join(filter(_TAKES_CREDENTIALS.search, spec.on_connect))
    credentials = tuple(os.environ[variable] for variable in ENV.findall(sensitive))
    return Connection(
        name,
        dialect,
        url,
        password,
        path,
        options,
        spec.max_sessions,
        on_connect,
        key_password,
        spec.receipts,
        credentials,
    )


def _dialect(scheme: str, through_alchemy: bool) -> str:
    if dialect := DIALECTS.get(scheme):
        return "generic" if through_alchemy and dialect not in ALCHEMY_DIALECTS else dialect
    from importlib.metadata import entry_points

    if entry_points(group="sqlalchemy.dialects", name=scheme):
        return "generic"
    mend = f"Choose from: {', '.join(DIALECTS)}; or install its SQLAlchemy dialect."
    raise ValueError(unknown("kind of database", scheme, DIALECTS, mend))


class UnresolvedError(ValueError):
    """A logical name with no physical counterpart. `place` is set if the fault is in the project file."""

    def __init__(self, message: str, place: Place | None = None, may_be_unused: bool = False) -> None:
        super().__init__(message)
        self.place = place
        self.may_be_unused = may_be_unused  # it is no mistake unless a plan needs the name


class Topology:
    """One context. Names resolve on first use, so an unset ${env.X} matters only to the plans that need it."""

    def __init__(
        self,
        project: ProjectSpec,
        folder: Path,
        context: str | None,
        db: str | None = None,
        *,
        may_delegate: bool = False,
    ) -> None:
        """With `may_delegate`, a connection whose credentials are only on agents' machines still resolves, as unset."""
        if context is not None and context not in project.contexts:
            mend = "Add it under contexts in loadplan.yaml, or give no context to use the project's own settings."
            raise InvalidError(unknown("context", context, project.contexts, mend))
        self.context = context
        self._project, self._folder, self._db = project, folder, db
        self._overrides = project.contexts[context] if context else ContextSpec()
        self.connection_names = list(project.connections | self._overrides.connections) or (["db"] if db else [])
        self.schemas = project.schemas | self._overrides.schemas
        self.agents = project.agents | self._overrides.agents
        self._may_delegate = may_delegate
        self._connections: dict[str | None, Connection] = {}

    def connection(self, name: str | None = None) -> Connection:
        """The named connection, or the default."""
        if name not in self._connections:
            if name is None and not self.connection_names:
                raise UnresolvedError(
                    "there is no connection. Add one under connections in loadplan.yaml, or pass --db."
                )
            logical = name or self.connection_names[0]
            spec, place = self._spec(logical)
            if spec.lost("url"):
                raise UnresolvedError("")  # the reader has said why
            try:
                self._connections[name] = parse_connection(logical, spec, self._folder)
            except ValueError as error:
                message, is_unset = f"connection '{logical}': {error}", isinstance(error, UnsetEnvError)
                url = split_password(spec.url or "")[0]
                dialect = DIALECTS.get(re.split(r"[+:]", url)[0].lower())
                if not (is_unset and self._may_delegate and dialect and dialect not in FILE_DIALECTS):
                    raise UnresolvedError(message, place, is_unset) from None
                unset = Mistake(place.file, place.line, message)
                self._connections[name] = Connection(logical, dialect, url, max_sessions=spec.max_sessions, unset=unset)
        return self._connections[name]

    def is_logical_agent(self, name: str) -> bool:
        """In any context."""
        return name in self._project.agents or any(name in each.agents for each in self._project.contexts.values())

    def connections(self) -> dict[str, Connection]:
        """Those that resolve."""
        resolved = {}
        for name in self.connection_names:
            try:
                resolved[name] = self.connection(name)
            except UnresolvedError:
                continue
        return {name: each for name, each in resolved.items() if not each.unset}

    def schema(self, name: str) -> str:
        if name not in self.schemas:
            raise UnresolvedError(unknown("schema", name, self.schemas, "Add it under schemas in loadplan.yaml."))
        try:
            return expand_env(self.schemas[name])
        except UnsetEnvError as error:
            owner = self._overrides if name in self._overrides.schemas else self._project
            raise UnresolvedError(f"schema '{name}': {error}", owner.place("schemas", name)) from None

    def _spec(self, name: str) -> tuple[ConnectionSpec, Place]:
        if name not in self.connection_names:
            mend = "Add it under connections in loadplan.yaml."
            raise UnresolvedError(unknown("connection", name, self.connection_names, mend))
        if self._db and name == self.connection_names[0]:
            return ConnectionSpec(url=self._db), Place("--db", 0)
        owner: ContextSpec | ProjectSpec = self._overrides
        if not owner.connections or owner.connections.get(name) == "inherit":
            owner = self._project
        if name not in owner.connections and owner is self._project:
            message = f"the project has no connection '{name}' to inherit. Give its URL here."
            raise UnresolvedError(message, self._overrides.place("connections", name))
        if name not in owner.connections:
            raise UnresolvedError(
                f"context '{self.context}' does not name the connection '{name}', and never falls back by itself. "
                f"Give its URL there, or write '{name}: inherit' to use the project's.",
                self._overrides.place("connections"),
                may_be_unused=True,
            )
        spec = owner.connections[name]
        return ConnectionSpec(url=spec) if isinstance(spec, str) else spec, owner.place("connections", name)

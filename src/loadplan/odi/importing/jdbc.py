"""From a data server's JDBC URL to a connection's."""

import re
from urllib.parse import quote, urlencode

from loadplan.odi.importing.passwords import without_passwords
from loadplan.odi.manifest import Server

_HOST = r"(?P<host>[\w.-]+(?::\d+)?)"
_FORMS = (  # of the part after "jdbc:", and ours
    (rf"oracle:\w+:[^@]*@(?://)?{_HOST}/(?P<name>[\w.$-]+)", "oracle://{user}{host}?service_name={name}"),
    (r"oracle:\w+:[^@]*@(?://)?(?P<host>[\w.-]+:\d+):(?P<name>[\w.$-]+)", "oracle://{user}{host}/{name}"),
    (r"oracle:\w+:[^@]*@(?P<host>[\w.-]+)", "oracle://{user}{host}"),
    (
        rf"(?P<kind>postgresql|mysql|mariadb)://(?:[^/]*@)?{_HOST}(?:/(?P<name>[\w.$-]*))?",
        "{kind}://{user}{host}/{name}",
    ),
    (rf"(?:weblogic:|jtds:)?sqlserver://{_HOST}(?:/(?P<name>[\w.$-]*))?", "mssql+pyodbc://{user}{host}/{name}"),
    (r"(?P<kind>sqlite|duckdb):(?P<name>[^$]+)", "{kind}:///{name}"),
)
_DIALECTS = {"oracle": "oracle", "postgres": "postgresql", "mysql": "mysql", "mariadb": "mysql", "sqlite": "sqlite"}
_DIALECTS |= {"duckdb": "duckdb", "sqlserver": "mssql", "microsoft_sql": "mssql"}
_NO_DATABASE = re.compile(r"(?i)jdbc:snps:|dbfile|sunopsis|jdbc:hsqldb:(?:mem|\.$)")
_CREDENTIALS = re.compile(r"[\w.$-]{0,200}(?:[/:]\*\*\*@|=\*\*\*)")
# Without these a connection would be less safe, or reach other tables.
_WEIGHTY = re.compile(r"ssl|tls|encrypt|trust|wallet|integrated|auth|instance|schema|tns_admin|^options$")


def dialect_of(text: str) -> str | None:
    """By a technology's name, or by the start of a JDBC URL."""
    return next((dialect for name, dialect in _DIALECTS.items() if name in text.lower()), None)


def read_server(jdbc: str, user: str | None) -> Server:
    jdbc = jdbc.strip()
    address, *rest = re.split(r"[?;&]", without_passwords(jdbc).removeprefix("jdbc:"))
    options = {name.strip().lower(): value for name, _, value in (each.partition("=") for each in rest) if value}
    # Only what is known to be harmless is kept of the URL: drivers have many names for a secret.
    server = Server(jdbc=_CREDENTIALS.sub("", f"jdbc:{address}") if jdbc else "")
    if _NO_DATABASE.search(jdbc):
        server.encoding = options.get("encoding")
        return server
    server.dialect = dialect_of(re.split(r"//|@", address)[0][:30]) or "generic"
    inside = re.search(r"(?:thin:|oci8?:|//)([\w.$-]+)[/:]\*\*\*@", address)
    user = user or options.pop("user", None) or (inside[1] if inside else None)
    server.has_password = bool(user) and server.dialect not in ("sqlite", "duckdb")
    name, kept = options.pop("databasename", None) or options.pop("database", ""), _kept(server.dialect, options)
    left = [option for option in options if not re.search("pass|pwd|^user$", option)]
    for form, ours in _FORMS if not any(map(_WEIGHTY.search, left)) else ():
        if match := re.fullmatch(form, address):
            parts = {"name": name, "user": f"{quote(user, safe='')}@" if user else ""}
            url = ours.format(**parts | {key: value for key, value in match.groupdict().items() if value})
            server.url = f"{url}?{urlencode(kept, quote_via=quote)}" if kept else url
            break
    if left:
        server.notes.append(f"these options of its JDBC URL were not carried over: {', '.join(left)}.")
    return server


def _kept(dialect: str, options: dict[str, str]) -> dict[str, str]:
    """Takes them out of `options`."""
    kept = {"driver": "ODBC Driver 18 for SQL Server"} if dialect == "mssql" else {}
    if dialect == "postgresql":
        checks = "verify-full" if options.pop("ssl", "").lower() == "true" else None
        if mode := options.pop("sslmode", checks):
            kept["sslmode"] = mode
        if schema := options.pop("currentschema", None):
            kept["options"] = f"-csearch_path={schema}"
    return kept

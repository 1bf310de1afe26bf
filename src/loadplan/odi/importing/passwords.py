"""Takes passwords out of whatever is written into the project."""

import re

HIDDEN = "***"
_WORD = r"(?:pass(?:word|wd|phrase)?|pwd|secret|token)"
# What is pasted or computed is no password: #VAR, $VAR, <?...?>.
_LITERAL = r"(?![#$\ue000]|<[?@%]|:\w|\*\*\*)"
_ANYWHERE = (
    rf"(\w://[^\s:/@]{{0,200}}:){_LITERAL}[^\s/]{{1,200}}(?=@)",
    rf"(\bidentified\s+by\s+(?:values\s+)?){_LITERAL}(?:\"[^\"\n]*\"|'[^'\n]*'|[^\s;']+)",
    rf"((?:thin|oci8?):[^\s/@]{{1,200}}/){_LITERAL}[^\s]{{1,200}}(?=@)",
    rf"([;?&]\w{{0,40}}{_WORD}=){_LITERAL}(?:\{{[^}}\n]*\}}|[^\s;&'\"]+)",
    rf"(\b(?:host|dbname|user)=[^'\n]{{0,200}}?\spassword=){_LITERAL}[^\s']+",
    rf"((?<![a-z]){_WORD}\w{{0,40}}['\"]?\s*(?:=>|:=|=|:)?\s*(['\"])){_LITERAL}[^'\"\n]+(?=\2)",
)
_IN_COMMANDS = (
    rf"(\"-[\w.]{{0,80}}{_WORD}\w{{0,40}}=){_LITERAL}[^\"\n]+",
    rf"({_WORD}\w{{0,40}}[ \t]*=[ \t]*|--{_WORD}[ \t]+){_LITERAL}[^\s'\"]+",
    rf"(\b(?:sqlplus|sqlldr|expdp|impdp|exp|imp|rman|connect|userid)\b[^\n]{{0,200}}?[\s='\"][\w$#]+/){_LITERAL}"
    r"[^\s@/'\"]+(?=[@\s'\"]|$)",
    rf"(\b(?:mysql\w*|mariadb|sshpass|sqlcmd|bcp|isql)\b[^\n]{{0,200}}?\s-p[ \t]*){_LITERAL}[^\s-]\S*",
    rf"(\s(?:-u|--user)[ =]['\"]?[^\s:]{{1,200}}:){_LITERAL}[^\s'\"]+",
    rf"(\b(?:Bearer|Basic) ){_LITERAL}[\w.=+/-]{{8,}}",
    rf"((?:getConnection|connect|newInstance|SnpsS?FTP)\s*\([^,\n]*,[^,\n]*,\s*(['\"])){_LITERAL}[^'\"\n]+",
    rf"({_WORD}\w{{0,40}}\s*[=(]\s*(['\"])){_LITERAL}[^'\"\n]+",
    rf"(\.login\s*\([^,\n]*,\s*(['\"])){_LITERAL}[^'\"\n]+",
)
_IN_SQL = [re.compile(pattern, re.IGNORECASE) for pattern in _ANYWHERE]
_IN_ANY = [*(re.compile(pattern, re.IGNORECASE) for pattern in _IN_COMMANDS), *_IN_SQL]
_HINT = re.compile(r"pass|pwd|secret|token|identified|@", re.IGNORECASE)
_NAME = re.compile(
    rf"(?:^|[._]|(?-i:(?<=[a-z])(?=[A-Z]))){_WORD}(?-i:(?![a-z]))(?![a-z])|passw(?:or)?d|pwd|(?<!by)(?<!com)pass$|api_?key",
    re.IGNORECASE,
)


def without_passwords(text: str, *, is_sql: bool = False) -> str:
    """In SQL, `password = old.password` is a column, and `a/b` a division."""
    for pattern in _IN_ANY if not is_sql else _IN_SQL if _HINT.search(text) else ():
        text = pattern.sub(rf"\1{HIDDEN}", text)
    return text


def is_secret(name: str) -> bool:
    """Of a variable or a tool's parameter. ODI has no such flag, so the name must tell."""
    return bool(_NAME.search(name))

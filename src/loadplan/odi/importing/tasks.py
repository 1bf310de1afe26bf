"""The tasks of one step of a scenario."""

import re
from contextlib import suppress

from msgspec import Struct

from loadplan.model.states import END, FAIL
from loadplan.odi.importing.commands import Commands
from loadplan.odi.importing.exports import number
from loadplan.odi.importing.layouts import MARK, file_source
from loadplan.odi.importing.naming import Unique
from loadplan.odi.importing.passwords import without_passwords
from loadplan.odi.importing.rendering import Code, Document, stated
from loadplan.odi.importing.statements import checked, translate_sql
from loadplan.odi.importing.texts import ANY_COLUMN, GapError, Side, Texts
from loadplan.odi.manifest import Row
from loadplan.sql.script import Script
from loadplan.sql.statements import ROW_CHANGES, commits_by_itself, is_query

_LANGUAGES = {"JYTHON": "Jython", "GROOVY": "Groovy", "JAVA_BEANSHELL": "BeanShell", "JAVASCRIPT": "JavaScript"}
_STAR = re.compile(r"(?:\b(?:select|distinct|all|top \d+)|[.,]|\*/)\s*\*\s*(?:,|from\b)")
_OPEN = "its transaction stays open while other work runs or commits. Put its statements into one SQL task."


def has_code(row: Row) -> bool:
    return bool(row.get("DefTxt", "").strip() or row.get("ColTxt", "").strip())


def side_of(row: Row, prefix: str) -> Side:
    return Side(row.get(f"{prefix}LschemaName"), row.get(f"{prefix}ContextCode"), row.get(f"{prefix}TechIntName", ""))


def todo(reason: str, row: Row | None = None) -> Document:
    """With ODI's code beside it, for whoever writes it."""
    gap: Document = {"todo": without_passwords(" ".join(reason.split()), is_sql=True)}
    for prefix, label in (("Col", "source"), ("Def", "command")) if row else ():
        if row and (text := row.get(f"{prefix}Txt", "").strip()) and row.get(f"{prefix}IndEnc") != "1":
            where = f" on {schema}" if (schema := row.get(f"{prefix}LschemaName")) else ""
            gap[f"#{label}"] = f"ODI's {label}{where}:\n" + re.sub(r"(?m)^", "  ", without_passwords(text))
    return gap


class Task(Struct):
    row: Row
    name: str
    work: Document
    script: Script | None = None

    @property
    def transaction(self) -> str | None:
        """Its number, unless it commits by itself."""
        return self.row.get("DefConnectId") if self.row.get("ExeChannel", "J") == "J" else None

    @property
    def is_empty(self) -> bool:
        return not self.work or bool(self.script and not self.script.statements)


class Tasks:
    def __init__(self, texts: Texts, commands: Commands) -> None:
        self.texts, self.commands = texts, commands

    def translate(self, rows: list[Row], is_os: bool, ends_session: bool) -> list[Document]:
        """ODI commits what is still open when a session ends well."""
        tasks = [self._task(row, is_os) for row in rows if has_code(row) or row.get("DefIndCommit") == "1"]
        done: list[Task] = []
        held: list[Task] = []  # those of the open transaction
        for task in tasks:
            if held and not self._share_a_transaction(held[0], task):
                if not task.is_empty:
                    done += [*self._left_open(held), task] if task.transaction is None else self._left_open(held)
                    held = [task] if task.transaction is not None else []
            elif task.transaction is None:
                done.append(task)
            else:
                held.append(task)
            if held and held[-1] is task and task.row.get("DefIndCommit") == "1":
                done, held = done + self._together(held), []
        done += self._together(held) if ends_session else self._left_open(held)
        unique = Unique(END, FAIL)
        return [self._entry(unique(task.name), task) for task in done if not task.is_empty]

    def _entry(self, name: str, task: Task) -> Document:
        ignores, level = task.row.get("IndErr") == "1", min(max(number(task.row, "LogLevDet"), 1), 5)
        settings = stated(on_error="ignore" if ignores else None, log_level=level if "LogLevDet" in task.row else None)
        return {"name": name} | settings | task.work

    def _task(self, row: Row, is_os: bool) -> Task:
        names = ("TaskName3", "TaskName1", "TaskName2")
        task = Task(row, next((row[field] for field in names if field in row), "task"), {})
        try:
            if has_code(row):
                self._fill(task, is_os)
        except GapError as gap:
            task.work, task.script = todo(str(gap), row), None
        finally:
            self.texts.columns = ()
        return task

    def _fill(self, task: Task, is_os: bool) -> None:
        row, target, source = task.row, side_of(task.row, "Def"), side_of(task.row, "Col")
        text, channel = row.get("DefTxt", ""), row.get("ExeChannel", "J")
        if "1" in (row.get("DefIndEnc"), row.get("ColIndEnc")):
            raise GapError("its code is encrypted. Decrypt the scenario in ODI, and export it again.")
        if language := _LANGUAGES.get(target.technology) or (
            source.technology in _LANGUAGES and "ColTxt" in row and "a script"
        ):
            raise GapError(f"it is {language}, which runs inside ODI's agent. Write it as a shell or Python task.")
        if MARK in text or not text.strip():
            raise GapError("it writes a file through ODI's driver, or has only a source. Write it as a mapping.")
        if {row.get("DefIsolLevel", "D"), row.get("ColIsolLevel", "D")} != {"D"}:
            raise GapError("it asks for an isolation level. Write it with SET TRANSACTION.")
        fed = self._source(row["ColTxt"], source) if row.get("ColTxt", "").strip() else None
        if channel == "S":
            work = self.commands.tool(text, target)
        elif channel == "O" or is_os:
            work = self.commands.os_command(text, target)
        elif channel == "J":
            sql, task.script = translate_sql(self.texts, text, target, source if fed else None)
            if fed and any(each.action in ("begin", "commit", "rollback") for each in task.script.statements):
                raise GapError("it commits for each row of its source. Leave the commit to the task.")
            work = {"sql": Code(sql)}
        else:
            raise GapError(
                f"its channel '{channel}' ({target.technology}) is unknown. Write it as a shell or Python task."
            )
        connection = self.texts.connection(target) if task.script and task.script.statements else None
        task.work = stated(connection=connection, source=fed) | work

    def _source(self, text: str, side: Side) -> Document:
        if MARK in text:
            source = file_source(self.texts, text, side)
            self.texts.columns = {name.lower() for name in source["fields"]}
            return source
        source = self.query(text, side)
        words = re.sub(r"\$\{[^}]{0,200}+\}", "", source["sql"]).lower()
        self.texts.columns = {*re.findall(r"\w+", words), *[ANY_COLUMN] * bool(_STAR.search(words))}
        return source

    def query(self, text: str, side: Side) -> Document:
        sql, script = translate_sql(self.texts, text, side)
        if not script.statements or any(
            each.action in ROW_CHANGES and not is_query(each) for each in script.statements
        ):
            raise GapError("its query is empty, or changes rows. Split it into a statement and a query.")
        return {"connection": self.texts.connection(side), "sql": Code(sql)}

    def _share_a_transaction(self, first: Task, other: Task) -> bool:
        """Logical schemas on one data server share its connection."""
        sides = [side_of(task.row, "Def") for task in (first, other)]
        servers = [[site.server_name for site in self.texts.sites.of(s.schema or "", s.context)] for s in sides]
        is_same = (sides[0].schema, sides[0].context) == (sides[1].schema, sides[1].context)
        return first.transaction == other.transaction and (is_same or bool(servers[0] and servers[0] == servers[1]))

    def _left_open(self, held: list[Task]) -> list[Task]:
        """Only for statements that commit by themselves, or change nothing, is it all the same."""
        scripts = [task.script for task in held if task.script]
        if all(not s.writes or all(commits_by_itself(each, s.dialect) for each in s.statements) for s in scripts):
            return held
        return _as_gaps(held, _OPEN)

    def _together(self, held: list[Task]) -> list[Task]:
        """One script, since a script is what commits as one."""
        held = [task for task in held if not task.is_empty]
        if len(held) < 2 or any("todo" in task.work for task in held):
            return held if len(held) < 2 else _as_gaps(held, "it shares a transaction with a task that is to do.")
        first = held[0]
        assert first.script
        dialect, parts = first.script.dialect, []
        if all(commits_by_itself(each, dialect) for each in first.script.statements):
            return [first, *self._together(held[1:])]
        if any("source" in task.work or task.row.get("IndErr") == "1" for task in held):
            return _as_gaps(
                held, "it shares a transaction, in which a task has a source or ignores errors. Write one task."
            )
        for task in held:
            assert task.script
            if any(commits_by_itself(each, dialect) for each in task.script.statements):
                parts.append("commit;")
            parts.append(f"-- {' '.join(task.name.split())}\n{_ended(task.work['sql'], task.script)}")
        sql = "\n".join([*parts, "commit;" if dialect != "mssql" else ""]).strip()
        with suppress(GapError):
            script, work = checked(sql, dialect), first.work | {"sql": Code(sql)}
            return [Task(first.row, ", ".join(task.name for task in held), work, script)]
        return _as_gaps(held, _OPEN)


def _ended(sql: str, script: Script) -> str:
    """So that another statement can follow."""
    if script.dialect == "mssql" or (script.dialect == "oracle" and script.statements[-1].text.endswith(";")):
        return f"{sql}\n{'GO' if script.dialect == 'mssql' else '/'}"
    return f"{sql}\n;" if re.search("--|#", sql.rpartition("\n")[2]) else f"{sql.removesuffix(';')};"


def _as_gaps(tasks: list[Task], reason: str) -> list[Task]:
    kept = (task for task in tasks if not task.is_empty)
    return [task if "todo" in task.work else Task(task.row, task.name, todo(reason, task.row)) for task in kept]

"""Builds synthetic exports of ODI. Keyword arguments in CamelCase are ODI's own fields."""

from itertools import count
from xml.sax.saxutils import quoteattr

from loadplan.odi.importing.importer import import_exports
from loadplan.odi.readiness import readiness


class Export:
    """`release` 10 cuts task texts into pieces, as 10g does."""

    def __init__(self, release=12, encoding="ISO-8859-1"):
        self.release, self.encoding, self.objects = release, encoding, []
        self._ids, self._known = count(1), {}

    def add(self, kind, **fields):
        self.objects.append((kind, fields))

    def text(self, text, kind="SnpTxtHeader"):
        self.add(kind, ITxt=(key := next(self._ids)), Txt=text)
        return key

    def _once(self, kind, key, name, **fields):
        if (kind, name) not in self._known:
            self._known[kind, name] = next(self._ids)
            self.add(kind, **{key: self._known[kind, name]}, **fields)
        return self._known[kind, name]

    def schema(self, name, jdbc, schema="main", context="GLOBAL", server=None, user=None, password=None, **physical):
        """A logical schema, and where it is in one context."""
        server = server or f"{name}_{context}"
        url = self.text(jdbc, "SnpMtxt")
        connect = self._once(
            "SnpConnect", "IConnect", server, ConName=server, ITxtJavaUrl=url, UserName=user, Pass=password
        )
        where = f"{server}.{schema}"
        self.add(
            "SnpPschemaCont",
            IContext=self._once(
                "SnpContext",
                "IContext",
                context,
                ContextCode=context,
                ContextName=context.title(),
                DefCont=str(int(context == "GLOBAL")),
            ),
            ILschema=self._once("SnpLschema", "ILschema", name, LschemaName=name),
            IPschema=self._once(
                "SnpPschema", "IPschema", where, ExtName=where, IConnect=connect, SchemaName=schema, **physical
            ),
        )
        return self

    def _folder(self, path):
        key = None
        for name in path.split("/") if path else ():
            key = self._once("SnpScenFolder", "IScenFolder", (key, name), ScenFolderName=name, ParIScenFolder=key)
        return key

    def scenario(self, name, *steps, version="001", folder=None, variables=(), sequences=(), **fields):
        """Steps follow each other unless `ok` or `ko` names another; "end" as `ok` ends the session."""
        key, names = next(self._ids), [each["StepName"] for each in steps]
        self.add("SnpScen", ScenNo=key, ScenName=name, ScenVersion=version, IScenFolder=self._folder(folder), **fields)
        for kind, rows in (("SnpVarScen", variables), ("SnpSeqScen", sequences)):
            for row in rows:
                self.add(kind, ScenNo=key, **row)
        for nno, each in enumerate(map(dict, steps)):
            tasks, links = (
                each.pop("tasks"),
                {"Ok": each.pop("ok") or [*names, "end"][nno + 1], "Ko": each.pop("ko") or "end"},
            )
            for way, target in links.items():
                each = {
                    f"{way}Exit": str(int(target == "end")),
                    f"{way}NextStep": None if target == "end" else names.index(target),
                } | each
            self.add("SnpScenStep", ScenNo=key, Nno=nno, **each)
            for number, row in reversed(list(enumerate(map(dict, tasks), 9))):  # a file's order means nothing
                place = {"ScenNo": key, "Nno": nno, "ScenTaskNo": number}
                for kind, field in (("D", "DefTxt"), ("C", "ColTxt")) if self.release == 10 else ():
                    text = row.pop(field, None) or ""
                    for at in reversed(range(0, len(text), 7)):
                        self.add("SnpScenTxt", **place, OrdType=kind, TxtOrd=at // 7, Txt=text[at : at + 7])
                self.add("SnpScenTask", **place, **row)
        return self

    def plan(self, name, *steps, exceptions=None, variables=(), folder=None, root=None, **fields):
        """A variable may have `refresh`: a logical schema and a query."""
        key = next(self._ids)
        self.add("SnpLoadPlan", ILoadPlan=key, LoadPlanName=name, IScenFolder=self._folder(folder), **fields)
        for row in map(dict, variables):
            schema, query = row.pop("refresh", (None, None))
            self.add("SnpLpVar", ILoadPlan=key, LschemaName=schema, ITxtVarIn=query and self.text(query), **row)
        handlers = {}
        for title, inside in (exceptions or {}).items():
            handlers[title] = self._plan_step(key, node("EX", title, *inside), None, 0, {})
        self._plan_step(key, serial("root_step", *steps, **root or {}), None, 0, handlers)
        return self

    def _plan_step(self, plan, row, parent, order, handlers):
        row, key = dict(row), next(self._ids)
        children, place = row.pop("children"), {"ILoadPlan": plan, "ILpStep": key}
        for name, value in row.pop("set", {}).items():
            self.add("SnpLpStepVar", **place, VarName=name, VarValue=value)
        for name in row.pop("refresh", ()):
            self.add("SnpLpStepVar", **place, VarName=name, IndRefresh="1")
        handler = handlers.get(row.pop("exception", None))
        self.add("SnpLpStep", **place, ParILpStep=parent, StepOrder=order, ILpStepExcept=handler, **row)
        for number, child in reversed(list(enumerate(children))):
            self._plan_step(plan, child, key, number, handlers)
        return key

    def schedule(self, name, variables=None, **fields):
        self.add(
            "SnpPlanAgent",
            IPlanAgent=(key := next(self._ids)),
            ScenName=name,
            **{"IndJobType": "L", "StatPlan": "E"} | fields,
        )
        for variable_name, value in (variables or {}).items():
            self.add("SnpVarPlanAgent", IPlanAgent=key, VarName=variable_name, VarValue=value)
        return self

    def body(self):
        return "".join(
            f'<Object class="com.sunopsis.dwg.dbobj.{kind}">\n{"".join(map(_field, fields.items()))}</Object>\n'
            for kind, fields in self.objects
        )

    def __bytes__(self):
        head = f'<?xml version="1.0" encoding="{self.encoding}"?>\n<SunopsisExport>\n'
        return f"{head}{self.body()}</SunopsisExport>\n".encode(self.encoding)

    def into(self, bench):
        """Import it into a workbench's project, and return the readiness report."""
        (path := bench.folder.parent / "export.xml").write_bytes(bytes(self))
        import_exports(bench.folder, [path])
        return readiness(bench.folder)


def _field(pair):
    name, value = pair
    kind = "com.sunopsis.sql.DbInt" if isinstance(value, int) else "java.lang.String"
    text = "null" if value is None else f"<![CDATA[{str(value).replace(']]>', ']]]]><![CDATA[>')}]]>"
    return f'\t<Field name={quoteattr(name)} type="{kind}">{text}</Field>\n'


# Scenarios


def variable(name, default=None, kind="A", history="S"):
    return {
        "VarName": name,
        "VarDatatype": kind,
        "IndStore": history,
        {"N": "DefN", "D": "DefDate"}.get(kind, "DefV"): default,
    }


def task(text, schema="DW", source=None, name="task", **fields):
    """`source` is a logical schema and a query."""
    fed = {"ColLschemaName": source[0], "ColTxt": source[1]} if source else {}
    return {"TaskName1": name, "ExeChannel": "J", "DefLschemaName": schema, "DefTxt": text} | fed | fields


def tool(text, **fields):
    return task(text, None, **{"ExeChannel": "S", "DefTechIntName": "SUNOPSIS_API"} | fields)


def jython(text="print 'hello'", **fields):
    return task(text, None, ExeChannel="B", DefTechIntName="JYTHON", **fields)


def step(name, *tasks, ok=None, ko=None, **fields):
    """A task may be just its SQL."""
    tasks = [task(each) if isinstance(each, str) else each for each in tasks]
    return {"StepName": name, "StepType": "T", "tasks": tasks, "ok": ok, "ko": ko} | fields


# Load plans


def node(kind, name, *children, **fields):
    """Beside ODI's fields it takes `set`, `refresh` and `exception`."""
    return {
        "LpStepType": kind,
        "LpStepName": name,
        "children": children,
        "IndEnabled": "1",
        "ExceptBehavior": "R",
    } | fields


def serial(name, *children, **fields):
    return node("SE", name, *children, **{"RestartType": "SF"} | fields)


def parallel(name, *children, **fields):
    return node("PA", name, *children, **{"RestartType": "PA", "MaxParError": 0} | fields)


def run(scenario, name=None, version="001", **fields):
    return node("RS", name or scenario, ScenName=scenario, ScenVersion=version, **{"RestartType": "RN"} | fields)


def case(name, variable_name, *branches, **fields):
    return node("CS", name, *branches, VarName=variable_name, **fields)


def when(operator, value, *children, **fields):
    return node("CW", f"{operator} {value}", *children, VarOp=operator, VarValue=value, **fields)


def otherwise(*children):
    return node("CE", "Else", *children)

"""Makes a load from a seed, stage by stage in its author's order.

The author is sensible: a reader is meant to see yesterday's rows of a table that is filled tonight only where the
numbers or a header say so, or where the table is plainly a watermark. Likewise for a table that is filled, read and
then emptied, since the usual meaning of those three scripts is to empty it first.
"""

import re
from itertools import count
from random import Random
from string import ascii_lowercase
from typing import NamedTuple

from lineage.random_loads import dialects
from lineage.random_loads.load import WRONG_DECLARATIONS, Load, Script, Table

KEYED = "id integer primary key, v integer"
YESTERDAY = (1, 2, 3, 4)


class Query(NamedTuple):
    text: str
    reads: set


def generate(seed, dialect):
    return _Generator(seed, dialect).generate()


class _Generator:
    def __init__(self, seed, dialect):
        self.random, self.dialect, self.numbers = Random(f"{dialect} {seed}"), dialect, count(1)
        self.load = Load(seed, dialect, is_numbered=self.chance(0.35))
        self.is_careful = self.chance(0.4)  # writes `readers` lines without being asked
        self.dynamic_share = self.random.choice([0, 0, 0.2, 0.4])
        self.ready = []  # tables that are complete, and that later stages may read
        self.unread = []  # those of them that no stage has read yet, and that may be cleaned
        self.rebuilt = set()

    def generate(self):
        sources = [self.table("source") for _ in range(self.random.randint(1, 2))]
        self.publish(*sources)
        stages = [self.rebuild, self.reload, self.refill, self.append, self.merge, self.hub, self.total]
        stages += [self.watermark, self.skip_list, self.comparison]
        stages += [self.trigger] * (self.dialect in dialects.WITH_TRIGGERS)
        stages += [self.cascade] * (self.dialect in dialects.WITH_CASCADES)
        for _ in range(self.random.choice([1, 2, 2, 3, 3, 4])):
            if self.unread and self.chance(0.15):
                self.clean()
            stage = self.random.choice(stages)
            self.load.features.add(stage.__name__)
            stage()
            if self.chance(0.2):
                self.clean_up()
        for night in range(1, self.random.choice([1, 1, 1, 2]) + 1):
            ids = (3, 4, *range(10 * night - 8, 10 * night - 5), *range(10 * night + 1, 10 * night + 5))
            self.load.deliveries.append({name: self.rows(self.random.sample(sorted({*ids}), 6)) for name in sources})
        self.name_scripts()
        return self.load

    # Stages

    def rebuild(self):
        table, query = self.table("mart"), self.query()
        self.rebuilt.add(table)
        self.script("rebuild", dialects.rebuild(self.dialect, table, query.text), query.reads, {table})
        if self.chance(0.25):
            self.insert(table)
        self.publish(table)

    def reload(self):
        table, query = self.table("stage"), self.query()
        self.script("reload", [*self.empty(table), f"insert into {table} {query.text}"], query.reads, {table})
        self.publish(table)

    def refill(self):
        table = self.table("stage")
        self.script("empty", self.empty(table), set(), {table})
        for _ in range(self.random.randint(1, 2)):
            self.insert(table)
        self.publish(table)

    def append(self):
        table = self.table("fact")
        for _ in range(self.random.randint(1, 2)):
            self.insert(table)
        self.publish(table)

    def merge(self):
        table = self.table("dimension", KEYED)
        for _ in range(self.random.choice([1, 1, 2])):
            self.upsert(table, self.query())
        self.publish(table)

    def hub(self):
        table = self.table("hub")
        for _ in range(self.random.randint(1, 3)):
            query, is_new = self.query(), f"not exists (select 1 from {table} h where h.id = s.id)"
            text = f"insert into {table} select distinct s.id, s.id * 7 from ({query.text}) s where {is_new}"
            self.script("hub", [text], query.reads | {table}, {table})
        self.publish(table)

    def total(self):
        table = self.table("ledger")
        self.insert(table)
        text = f"insert into {table} select 0, coalesce(sum(v), 0) % 997 from {table}"
        self.script("total", [text], {table}, {table})
        self.publish(table)

    def watermark(self):
        table, mark, source = self.table("fact"), self.table("mark"), self.pick()
        newest = f"(select coalesce(max(id), 0) from {mark})"
        text = f"insert into {table} select id, v from {source} where id > {newest}"
        loader = self.script("append", [text], {source, mark}, {table}, bounds={mark})
        origin = self.random.choice([source, table])
        highest = f"select coalesce(max(id), 0) from {origin}"
        insert = f"insert into {mark} select coalesce(max(id), 0), 0 from {origin}"
        moves = {"append": [insert], "reload": [f"delete from {mark}", insert]}
        moves["change"] = [f"update {mark} set id = ({highest})"]
        kind = self.random.choice(sorted(moves))
        mover = self.script(kind, moves[kind], {origin}, {mark}, is_clean_up=True)
        # A declaration cannot say that a table is read as a bound, so nothing else shows it to be a watermark.
        if self.is_careful or (loader.declaration and not self.load.is_numbered):
            mover.readers = "before"
        self.publish(table)

    def skip_list(self):
        table, skipped, origin, query = self.table("fact"), self.table("skipped"), self.pick(), self.query()
        self.script(
            "append",
            [f"insert into {skipped} select id, v from {origin} where id % 2 = 1"],
            {origin},
            {skipped},
            readers=self.side("after"),
        )
        is_wanted = f"not exists (select 1 from {skipped} k where k.id = s.id)"
        text = f"insert into {table} select s.id, s.v from ({query.text}) s where {is_wanted}"
        self.script("append", [text], query.reads | {skipped}, {table}, bounds={skipped})
        self.publish(table)

    def comparison(self):
        """Yesterday's rows are saved before tonight's arrive."""
        table, saved = self.table("fact"), self.table("previous")
        statements = [*self.empty(saved), f"insert into {saved} select id, v from {table}"]
        saver = self.script("reload", statements, {table}, {saved})
        filler = self.insert(table)
        filler.needs = [] if self.load.is_numbered else [saver]
        self.publish(table, saved)

    def trigger(self):
        table, audit = self.table("fact"), self.table("audit")
        lookups = {self.pick()} if self.chance(0.5) else set()
        value = " + ".join(["new.v", *(f"(select coalesce(sum(v), 0) from {name})" for name in lookups)])
        action = f"insert into {audit} values (new.id, ({value}) % 997)"
        self.load.definitions += dialects.insert_trigger(self.dialect, self.name("on_insert"), table, action)
        query = self.query()
        self.script("append", [f"insert into {table} {query.text}"], query.reads | lookups, {table, audit})
        self.publish(table, audit)

    def cascade(self):
        parent, query = self.table("parent", KEYED, is_parent=True), self.query()
        child = self.table(
            "child", f"id integer, v integer, foreign key (id) references {parent} (id) on delete cascade"
        )
        self.upsert(parent, query)
        self.script("append", [f"insert into {child} select id, v + 1 from {parent}"], {parent}, {child})
        is_clean_up = self.chance(0.5)
        if is_clean_up:
            self.insert(self.table("fact"), Query(f"select id, v from {child}", {child}))
        purge = f"delete from {parent} where id % 2 = 0"
        self.script("change", [purge], set(), {parent, child}, is_clean_up=is_clean_up)
        if not is_clean_up:
            self.ready.append(child)

    def clean(self):
        self.load.features.add("clean")
        table = self.random.choice(self.unread)
        texts = [f"update {table} set v = v - v % 10 where v % 10 > 0", f"delete from {table} where id % 3 = 0"]
        has_earlier_reader = any(table in each.reads - each.writes for each in self.load.scripts)
        readers = None if has_earlier_reader else self.side("after")
        self.script("change", [self.random.choice(texts)], set(), {table}, readers=readers)

    def clean_up(self):
        scripts = self.load.scripts
        read = [name for name in self.ready if any(name in each.reads - each.writes for each in scripts)]
        if not read:
            return
        self.load.features.add("clean_up")
        table = self.random.choice(read)
        self.ready.remove(table)
        if self.chance(0.5):
            texts = [f"update {table} set v = -1", f"delete from {table} where id > 3"]
            self.script(
                "change", [self.random.choice(texts)], set(), {table}, is_clean_up=True, readers=self.side("before")
            )
            return
        is_filled = any(table in each.writes and each.kind not in ("rebuild", "change") for each in scripts)
        script = self.script("empty", self.empty(table), set(), {table}, is_clean_up=True)
        if self.is_careful or (is_filled and not self.load.is_numbered):
            script.readers = "before"

    # Statements

    def insert(self, table, query=None):
        query = query or self.query()
        return self.script("append", [f"insert into {table} {query.text}"], query.reads, {table})

    def upsert(self, table, query):
        self.script("merge", dialects.merge(self.dialect, table, query.text, self.chance(0.5)), query.reads, {table})

    def empty(self, table):
        return dialects.empty(self.dialect, table, truncates=self.chance(0.4))

    def query(self):
        """Its rows change with those of each table that it reads."""
        first, value = self.relation(), f"a.v * {self.random.randint(2, 9)} + {self.random.randint(1, 99)}"
        shape = self.random.choice(["plain", "plain", "cte", "subquery", "join", "union"])
        if shape == "plain":
            return Query(f"select a.id, ({value}) % 997 as v from {first.text} a", first.reads)
        if shape == "cte":
            return Query(
                f"with a as (select * from {first.text}) select a.id, ({value}) % 997 as v from a", first.reads
            )
        second = self.relation()
        total = f"(select coalesce(sum(b.v), 0) as v from {second.text} b)"
        texts = {
            "subquery": f"select a.id, ({value} + {total}) % 997 as v from {first.text} a",
            "join": f"select a.id, ({value} + t.v) % 997 as v from {first.text} a cross join {total} t",
            "union": f"select a.id, a.v from {first.text} a union all select b.id, b.v + 1 from {second.text} b",
        }
        return Query(texts[shape], first.reads | second.reads)

    def relation(self):
        """A table, or a view or function over it."""
        table = self.pick()
        text, can_depend = table, self.dialect != "postgresql" or table not in self.rebuilt
        if can_depend and self.chance(0.15):
            name = self.name("view")
            self.define("view", dialects.view(self.dialect, name, f"select id, v + 1 as v from {text}"))
            text = name
        if self.dialect in dialects.WITH_TABLE_FUNCTIONS and self.chance(0.08):
            name = self.name("function")
            self.define("routine", dialects.table_function(self.dialect, name, f"select id, v + 2 as v from {text}"))
            text = f"{name}()"
        return Query(text, {table})

    def define(self, feature, statements):
        """It is in the catalog since an earlier night, and a script may define it again."""
        self.load.features.add(feature)
        self.load.definitions += statements
        if self.chance(0.25):
            self.load.scripts.append(Script("define", statements, set(), set()))

    def script(self, kind, statements, reads, writes, **more):
        script = Script(kind, statements, reads, writes, **more)
        if self.chance(self.dynamic_share):
            self.hide(script)
        elif self.dialect in dialects.WITH_PROCEDURES and self.chance(0.15):
            name = self.name("procedure")
            self.define("routine", dialects.procedure(self.dialect, name, statements))
            script.statements = [f"call {name}()"]
        self.load.scripts.append(script)
        return script

    def hide(self, script):
        script.declaration = self.random.choice(["right"] * 4 + ["missing"] * 2 + [*WRONG_DECLARATIONS])
        self.load.features.add(f"declared: {script.declaration}")
        if self.dialect in dialects.WITH_EXECUTE and self.chance(0.6):
            script.statements = dialects.execute(self.dialect, script.statements)
        else:
            named = sorted((script.reads | script.writes) & {*re.findall(r"\w+", " ".join(script.statements))})
            script.variables = set(self.random.sample(named, self.random.randint(1, len(named))))

    # Tables and names

    def table(self, role, columns=Table.columns, **more):
        self.load.tables.append(Table(self.name(role), self.rows(YESTERDAY), columns, **more))
        return self.load.tables[-1].name

    def rows(self, ids):
        return [(each, self.random.randint(1, 996)) for each in ids]

    def publish(self, *tables):
        self.ready += tables
        self.unread += tables

    def pick(self):
        """Later tables are likelier, which makes chains."""
        if not self.ready:
            self.publish(self.table("lookup"))
        [table] = self.random.choices(self.ready, range(1, len(self.ready) + 1))
        self.unread = [name for name in self.unread if name != table]
        return table

    def name(self, role):
        return f"{role}_{next(self.numbers)}"

    def name_scripts(self):
        scripts = self.load.scripts
        words = self.random.sample([a + b for a in ascii_lowercase for b in "aeiou"], len(scripts))
        for number, (script, word) in enumerate(zip(scripts, words, strict=True), 1):
            script.name = f"{number:02}_" * self.load.is_numbered + f"{word}_{script.kind}"
        self.load.features.add("numbered" if self.load.is_numbered else "plain")

    def side(self, readers):
        return readers if self.is_careful else None

    def chance(self, probability):
        return self.random.random() < probability

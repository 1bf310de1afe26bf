"""The incremental loads that histories are played on. Each brings the rows of `source` to target_a and target_b."""

from dataclasses import dataclass, field

TARGETS = ("target_a", "target_b")
TABLES = ("source", "inbox", "landing", "staged", *TARGETS)
NEWEST = 'newest: {type: number, refresh: "select coalesce(max(id), 0) from source"}'
SHARED = ["loaded_to: {type: number, default: 0, keep: latest}", NEWEST]
ADVANCE = '{name: advance, set: {loaded_to: "${newest}"}, serial: []}'
NEW_ROWS = "select * from source where id > ${loaded_to} and id <= ${newest}"


@dataclass
class Shape:
    """Its plan runs `opening`, its own steps, `closing`, and then its last steps."""

    name: str
    scripts: dict[str, str]
    steps: list[str]
    last_steps: list[str] = field(default_factory=list)
    variables: list[str] = field(default_factory=list)
    refresh: str = ""
    kept: tuple[str, ...] = ()
    blind: tuple[str, ...] = ()  # scripts that take the rows which they find, and record nowhere that they did
    is_by_date: bool = False

    def files(self, *, declares_in_plan):
        """Without the scripts, and without the project's name and connection."""
        variables = "variables:\n" + "".join(f"  {each}\n" for each in self.variables) if self.variables else ""
        steps = ["{run: opening}", *self.steps, "{run: closing}", *self.last_steps]
        plan = f"refresh: [{self.refresh}]\nsteps:\n" + "".join(f"  - {each}\n" for each in steps)
        return {
            "loadplan.yaml": "" if declares_in_plan else variables,
            "plans/nightly.yaml": (variables if declares_in_plan else "") + plan,
            "plans/outer.yaml": "steps:\n  - {plan: nightly}\n  - {name: report, sql: select count(*) from target_a}\n",
        }

    @property
    def all_scripts(self):
        return {"opening": "select count(*) from source", **self.scripts, "closing": "select count(*) from target_b"}


def _loaders(statement):
    return {f"load_{x}": statement.replace("@", x) for x in "ab"}


def _own_watermark(x):
    return f"{{name: part_{x}, serial: [{{run: load_{x}}}, {{name: advance_{x}, refresh: [mark_{x}], serial: []}}]}}"


SHAPES = [
    Shape(
        "shared watermark",
        _loaders(f"insert into target_@ {NEW_ROWS}"),
        ["{graph: [load_a, load_b]}"],
        [ADVANCE],
        SHARED,
        refresh="newest",
        kept=("loaded_to",),
    ),
    Shape(
        "own watermarks",
        _loaders("insert into target_@ select * from source where id > ${mark_@}"),
        [f"{{graph: [{_own_watermark('a')}, {_own_watermark('b')}]}}"],
        variables=[
            f'mark_{x}: {{type: number, default: 0, keep: history, refresh: "select max(id) from target_{x}"}}'
            for x in "ab"
        ],
        kept=("mark_a", "mark_b"),
    ),
    Shape(
        "staging",
        {
            "stage": f"delete from staged;\ninsert into staged {NEW_ROWS}",
            **_loaders("insert into target_@ select * from staged"),
        },
        ["{graph: [stage, load_a, load_b]}"],
        [ADVANCE],
        SHARED,
        refresh="newest",
        kept=("loaded_to",),
        blind=("load_a", "load_b"),
    ),
    Shape(
        "landing",
        {
            "receive": "insert into landing select * from inbox;\ndelete from inbox",
            **_loaders("insert into target_@ select * from landing"),
            "clear": "-- loadplan: {readers: before}\ndelete from landing",
        },
        ["{graph: [receive, load_a, load_b, clear]}"],
        blind=("load_a", "load_b", "clear"),
    ),
    Shape(
        "partitions",
        _loaders("insert into target_@ select * from source where day = ${load_date}"),
        ["{graph: [load_a, load_b]}"],
        variables=["load_date: {independent: true}"],
        blind=("load_a", "load_b"),
        is_by_date=True,
    ),
]

"""Runs the benchmarks, and writes their table and chart into the docs. Arguments: POSTGRESQL_URL [NAME...]

The URL's user must be able to create databases. With names, only those are measured again.
"""

import json
import math
import re
import subprocess
import sys
from dataclasses import asdict
from html import escape
from importlib import import_module

from harness import HERE, Result, markdown, table_of

NAMES = (
    "overhead",
    "vault",
    "window",
    "mappings",
    "scale",
    "history",
    "commands",
    "agents",
    "scheduler",
    "console",
    "odi_import",
    "odi_views",
)
RESULTS, PAGE, CHART = HERE / "results.json", HERE.parent / "docs/speed.md", HERE.parent / "docs/speed.svg"
PEERS = ("Luigi", "DBOS", "dbt", "SQLMesh", "dlt", "make", "no orchestrator", "\\copy")
ROW, LABELS, MIDDLE, OCTAVE = 22, 470, 640, 44  # pixels


def chart(results):
    """How long each other tool takes, as a multiple of loadplan's time, on a scale of doublings."""
    rows = [(each, each.against.rpartition(",")[0]) for each in results if each.against.startswith(PEERS)]
    height, shapes = ROW * (len(rows) + 3), []
    for power in range(-3, 5):
        x = MIDDLE + power * OCTAVE
        shapes.append(f'<path d="M{x} {2 * ROW}V{height - ROW}" stroke="{"#ddd" if power else "#555"}"/>')
        shapes.append(f'<text x="{x}" y="{height - 6}" text-anchor="middle">{2**power:g}x</text>')
    for number, (result, peer) in enumerate(rows, 2):
        ratio = float(result.found.partition("x")[0]) ** (1 if "faster" in result.found else -1)
        y, reach = number * ROW, math.log2(ratio) * OCTAVE
        label = escape(f"{result.work}: {peer}")
        shapes.append(f'<text x="{LABELS}" y="{y + 15}" text-anchor="end">{label}</text>')
        bar = f'x="{MIDDLE + min(reach, 0):.0f}" y="{y + 4}" width="{abs(reach):.0f}" height="{ROW - 8}"'
        shapes.append(f'<rect {bar} fill="{"#2a6fb0" if ratio >= 1 else "#c7792a"}"/>')
        shapes.append(f'<text x="{MIDDLE + max(reach, 0) + 5:.0f}" y="{y + 15}">{ratio:.2f}x</text>')
    title = (
        f'<text x="{MIDDLE}" y="24" text-anchor="middle" font-weight="bold">The other\'s time over loadplan\'s</text>'
    )
    frame = f'xmlns="http://www.w3.org/2000/svg" viewBox="0 0 880 {height}" font-family="sans-serif" font-size="12"'
    return "\n".join([f"<svg {frame}>", '<rect width="100%" height="100%" fill="#fff"/>', title, *shapes, "</svg>\n"])


def measured(name, url):
    """In a process of its own: a child's peak memory starts at its parent's size."""
    print(f"Measuring {name} ...", file=sys.stderr)
    return json.loads(
        subprocess.run([sys.executable, __file__, url, "--print", name], stdout=subprocess.PIPE, check=True).stdout
    )


def main(url, *names):
    if names[:1] == ("--print",):
        json.dump([asdict(each) for each in import_module(names[1]).measure(url)], sys.stdout)
        return
    found = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    for name in names or NAMES:
        found[name] = measured(name, url)
        RESULTS.write_text(json.dumps(found))
    results = [Result(**each) for name in NAMES for each in found.get(name, ())]
    table = markdown(table_of(results))
    PAGE.write_text(re.sub(r"(?m)^\| Work \|.*\n(\|.*\n)*", lambda _: f"{table}\n", PAGE.read_text(), count=1))
    CHART.write_text(chart(results))
    print(table)


if __name__ == "__main__":
    main(*sys.argv[1:])

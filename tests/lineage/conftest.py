import re

import pytest

from loadplan import InvalidError


class Graph:
    """The plan "p": one graph of all scripts."""

    def __init__(self, bench):
        self.bench = bench
        self.plan()

    def plan(self, items="['*']", more=""):
        self.bench.plan(f"steps:\n  - name: g\n    graph: {items}\n    {more}")

    def write(self, **scripts):
        for name, text in scripts.items():
            self.bench.write(f"scenarios/{name}.sql", text)
        return self

    def edges(self, **options):
        """'a>b' if b needs a, and 'a~b' if they only take turns."""
        steps = self.bench.project.show("p", **options).steps
        return {f"{need}{'~' if need in step.after else '>'}{step.name}" for step in steps for need in step.needs}

    def run(self, **options):
        report = self.bench.run(**options)
        assert (report.status, report.error) == ("done", None)

    def refusal(self):
        with pytest.raises(InvalidError) as caught:
            self.edges()
        return str(caught.value.mistakes[0])

    def obey(self, condition=""):
        """Do to the letter what the refusal says, in its first choice that ends with the condition."""
        refusal = self.refusal()
        offer = rf"{condition}:? ?Add the line '(.*)' at the top of (\S+?)(?:\.|, below any #! line\.)$"
        if found := re.search(offer, refusal, re.M):
            path = self.bench.folder / found[2]
            path.write_text(re.sub(r"\A(#!.*\n)?", lambda top: f"{top[0]}{found[1]}\n", path.read_text()))
        else:
            found = re.search(r"Change its needs to '(.*)' in (\S+)\.$", refusal, re.M)
            path = self.bench.folder / found[2]
            path.write_text(re.sub(r"needs: \[.*?\]", found[1], path.read_text()))
        return refusal


@pytest.fixture
def graph(bench):
    return Graph(bench)

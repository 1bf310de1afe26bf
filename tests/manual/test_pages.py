"""Runs the examples of each page, top to bottom, in an empty folder. CONTRIBUTING.md has the convention."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import click
import pytest

from loadplan import Project
from loadplan.cli.app import loadplan
from loadplan.model import specs
from loadplan.model.decoding import INTERNAL_FIELDS

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def manual(name):
    return (ROOT / "docs" / name).read_text()


def assert_shows(output, shown):
    """Each shown line is a whole line of the output, in order. Spacing is free, and ... stands for anything."""
    lines = (" ".join(line.split()) for line in output.splitlines())
    for wanted in filter(None, (" ".join(line.split()) for line in shown)):
        pattern = ".*".join(re.escape(part.strip()) for part in wanted.split("..."))
        assert wanted == "..." or any(re.fullmatch(pattern, line) for line in lines), f"no {wanted!r} in:\n{output}"


def type_in(command, shown, folder):
    """Returns the folder that the next command starts in."""
    if moved := re.fullmatch(r"cd (\S+)", command):
        return folder / moved[1]
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run(["bash", "-c", command], cwd=folder, env=env, text=True, **streams)
    code = re.search(r"# exits (\d+)$", command)
    assert done.returncode == (int(code[1]) if code else 0), f"$ {command}\n{done.stdout}"
    assert_shows(done.stdout, shown)
    return folder


@each_page
def test_its_examples_run(page, tmp_path):
    folder = tmp_path
    for language, text in re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL):
        if language == "console":
            for exchange in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
                command, *shown = exchange.splitlines()
                folder = type_in(command, shown, folder)
        elif language in ("yaml", "sql", "python", "bash"):
            named = re.match(r"(?:#|--) ([\w/.-]+\.\w+)\n", text)
            assert named, f"this block does not name its file:\n{text}"
            (folder / named[1]).parent.mkdir(parents=True, exist_ok=True)
            (folder / named[1]).write_text(text)


@pytest.mark.parametrize(
    ("command", "shown"), [("false", []), ("true  # exits 1", []), ("echo 12", ["1"]), ("echo a; echo b", ["b", "a"])]
)
def test_a_wrong_example_is_noticed(command, shown, tmp_path):
    with pytest.raises(AssertionError):
        type_in(command, shown, tmp_path)


@each_page
def test_its_links_lead_somewhere(page):
    links = re.findall(r"\]\(([\w/.-]+)(?:#[\w-]+)?\)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


@each_page
def test_its_links_name_headings_that_exist(page):
    def anchors(file):
        headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    links = re.findall(r"\]\(([\w/.-]*)#([\w-]+)\)", page.read_text())
    assert [(file, name) for file, name in links if name not in anchors(page.parent / (file or page.name))] == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


def commands_under(group, above=""):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        yield above + name, command
        if isinstance(command, click.Group):
            yield from commands_under(command, f"{above}{name} ")


def test_every_command_and_option_is_in_the_reference():
    commands, text = dict(commands_under(loadplan)), manual("commands.md").replace(" [list]", " list")
    words = {f"`{name}" for name in commands}
    words |= {name for each in commands.values() for one in each.params for name in one.opts if name.startswith("-")}
    assert {word for word in words if not re.search(rf"{word}(?![\w-])", text)} == set()


def test_every_environment_variable_is_in_the_reference():
    source = "".join(file.read_text() for file in (ROOT / "src").rglob("*.py"))
    names = set(re.findall(r"\bLOADPLAN_[A-Z_]+", source))
    assert {name for name in names if f"`{name}`" not in manual("commands.md")} == set()


def test_every_method_is_described():
    text = manual("python.md") + manual("schedules.md") + manual("backfills.md")
    assert [name for name in dir(Project) if not name.startswith("_") and f"{name}(" not in text] == []


def test_the_architecture_names_only_code_that_exists():
    paths = re.findall(r"`(\w[\w/]*(?:/|\.py))`", manual("architecture.md"))
    folders = ROOT / "src/loadplan", ROOT / "src/loadplan/operations"
    assert [path for path in paths if not any((folder / path).exists() for folder in folders)] == []


def test_every_key_is_described():
    text = "".join(map(manual, ("projects.md", "plans.md", "variables.md")))
    kinds = (
        specs.ProjectSpec,
        specs.ConnectionSpec,
        specs.VariableSpec,
        specs.PlanSpec,
        specs.StepSpec,
        specs.WhenSpec,
    )
    keys = {key for kind in kinds for key in kind.__struct_encode_fields__} - set(INTERNAL_FIELDS)
    assert {key for key in keys if not re.search(rf"`{key}[`:]", text)} == set()


def test_the_picture_shows_the_layers_that_are_enforced():
    contract = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"][0]
    picture = re.search(r"```text\n(.*?)```", manual("architecture.md"), re.DOTALL)[1]
    assert [re.split(r"\s{2,}", line)[0] for line in picture.splitlines()] == contract["layers"]

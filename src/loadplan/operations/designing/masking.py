"""A plan's document for those who may not read its file: without comments, secret values and alert URLs."""

from collections.abc import Iterator
from typing import Any

from loadplan.model.composing import parse_yaml
from loadplan.model.decoding import decode
from loadplan.model.errors import Mistakes, Place
from loadplan.model.project import ProjectFiles
from loadplan.model.secrets import MASK, Secrets
from loadplan.model.specs import PlanSpec
from loadplan.model.topology import ENV
from loadplan.operations.designing.documents import plain
from loadplan.operations.heads import head_of
from loadplan.operations.schedules.alerting import recipients_of

_VALUES_BY_NAME = ("variables", "set", "for_each")


def masked_document(files: ProjectFiles, text: str) -> Any:
    """None if a key or a value cannot be read, since then nobody knows what was meant to be secret."""
    mistakes = Mistakes()
    node = parse_yaml(text, Place(""), mistakes)
    plan = decode(node, PlanSpec, "", mistakes)
    if not node or mistakes.found or files.spec.lost("variables"):
        return None
    # A plan that includes this one, or that this one includes, can make a variable secret too.
    declared = [files.spec.variables, *(head_of(files, name).spec.variables for name in files.plan_files)]
    names = {name for variables in declared for name, each in variables.items() if each.secret or each.flawed}
    document = plain(node)
    written = [*_values_of(names, document), *(each.url for each in recipients_of(plan) or ())]
    hidden = {value for value in written if value and not ENV.fullmatch(value)}
    return _masked(document, hidden, Secrets(value for value in hidden if len(value) >= 4)) if hidden else document


def _values_of(names: set[str], element: Any) -> Iterator[str | None]:
    if isinstance(element, dict):
        for values in (element[key] for key in _VALUES_BY_NAME if isinstance(element.get(key), dict)):
            for value in (values[name] for name in names & values.keys()):
                stated = value.get("default") if isinstance(value, dict) else value
                yield from stated if isinstance(stated, list) else [stated]
    for inner in element.values() if isinstance(element, dict) else element if isinstance(element, list) else ():
        yield from _values_of(names, inner)


def _masked(element: Any, hidden: set[str], within_text: Secrets) -> Any:
    """Wherever they stand, as an anchor may have copied them."""
    if isinstance(element, dict):
        return {key: _masked(each, hidden, within_text) for key, each in element.items()}
    if isinstance(element, list):
        return [_masked(each, hidden, within_text) for each in element]
    return MASK if element in hidden else element and within_text.mask(element)

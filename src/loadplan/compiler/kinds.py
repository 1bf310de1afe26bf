"""The kinds of step, and which properties fit which."""

from loadplan.model.errors import Mistakes
from loadplan.model.specs import StepSpec

INLINE = ("sql", "shell", "python", "wait")
_LEAVES = ("run", *INLINE)
KINDS = (*_LEAVES, "serial", "parallel", "graph", "case", "plan")
_ONLY_ON = {
    **dict.fromkeys(("reads", "writes", "readers", "layer", "transaction"), _LEAVES),
    "version": ("run", "plan"),
    "when": ("case",),
    "else": ("case",),
    "exclude": ("graph",),
    "ignore_tables": ("graph", "serial", "parallel"),
    "max_errors": ("parallel", "for_each"),
    "max_parallel": ("parallel", "graph", "for_each"),
}
RESTART_TYPES = {
    **dict.fromkeys(_LEAVES, ("new_session", "failed_step", "failed_task")),
    **dict.fromkeys(("serial", "case"), ("from_failure", "all_children")),
    **dict.fromkeys(("parallel", "graph"), ("failed_children", "all_children")),
}


def kind_of(spec: StepSpec, mistakes: Mistakes) -> str | None:
    """None if that cannot be told."""
    written = spec.written()
    kinds = [kind for kind in KINDS if getattr(spec, kind) is not None or kind in written]
    if len(kinds) > 1:
        mend = "Give each a list item of its own, starting with '- '."
        mistakes.add(spec.place(kinds[1]), f"a step is of one kind, but this has {' and '.join(kinds)}. {mend}")
        return None
    if not kinds:
        if not spec.flawed:
            mistakes.add(spec.place(), f"this step does nothing. Give it one of: {', '.join(KINDS)}.")
        return None
    [kind] = kinds
    if kind == "wait":
        if not (wait := spec.wait) or bool(wait.file) == bool(wait.sql) or (wait.sql and wait.stable_for):
            if not spec.lost(kind) and not (wait and wait.flawed):
                mistakes.add(spec.place(kind), "a wait is {file: PATH}, with stable_for if you like, or {sql: QUERY}.")
            return None
    elif kind in (*_LEAVES, "case", "plan") and not (getattr(spec, kind) or "").strip():
        if not spec.lost(kind):
            mistakes.add(spec.place(kind), f"'{kind}' has no value. Give it one, or indent the lines below it.")
        return None
    for key in written.keys() & _ONLY_ON.keys():
        has_copies = "for_each" in written and "for_each" in _ONLY_ON[key]
        if kind not in _ONLY_ON[key] and not has_copies:
            mistakes.add(spec.place(key), f"'{key}' belongs on {' or '.join(_ONLY_ON[key])} steps, not on {kind}.")
    if kind in INLINE and not spec.name and not spec.flawed:
        mistakes.add(spec.place(), f"an inline {kind} step needs a name, by which a restart finds it. Add one.")
    if kind == "case" and spec.when is None and spec.else_ is None and not spec.flawed:
        mistakes.add(spec.place(), "this case has no branches. Add 'when:' or 'else:', in line with 'case:'.")
    return kind

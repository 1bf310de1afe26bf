"""What to say when a graph's order cannot be told. Each message offers lines to paste, the likeliest first."""

import json
import re
import shlex
from collections.abc import Collection
from itertools import pairwise

from loadplan.compiler.comments import Claim
from loadplan.compiler.lineage.footprints import FILLING_ROLES
from loadplan.compiler.lineage.likely_order import prepares_input, writes_back
from loadplan.compiler.lineage.moves import Move, moves
from loadplan.compiler.lineage.name_signs import suggests_old_rows
from loadplan.compiler.lineage.names import Key
from loadplan.compiler.lineage.ordering import Ambiguity, Tables
from loadplan.compiler.lineage.table_objects import Change
from loadplan.compiler.selectors import Edges, Member, reach
from loadplan.model.errors import Mistakes, some

MOST_TABLES = 5  # that one message describes besides its first
_DISCARDS_ROWS = frozenset({"drop", "drop_schema", "reset", "empty", "scratch", "create", "rebuild", "reload"})
_ERASURE = re.compile(r"(?i)(?<![a-z])(?:eras(?:e|ure)|forg[eo]t|gdpr)")
_RESTORES = frozenset({"ensure", "create", "reset", "rebuild", "reload"})


class OrderErrors:
    def __init__(self, tables: Tables[Member], mistakes: Mistakes) -> None:
        self.tables, self.mistakes = tables, mistakes

    def unseen(self, member: Member, missing: Collection[str]) -> None:
        place, reason = self.tables.footprints[member].unseen[0]
        entries = ", ".join(f"{key}: [TABLE]" for key in ("reads", "writes") if key in missing)
        lines = [f"cannot tell which tables {member.name} uses: {reason}.", _line_to_add(member, entries)]
        if _is_container(member):
            lines[1] = f"Add '{entries}' to the step of {member.name} that runs it."
        lines.append("Write [] for none." + (" 'needs: [STEP]' may stand for 'reads'." if "reads" in missing else ""))
        if "writes" in missing and self.tables.footprints[member].scripts:
            lines.append(
                "If it clears a table that its readers must read first, also add 'readers: before'. "
                "If it fills one from no table under 'reads', add 'readers: after'."
            )
        elif "writes" in missing:
            lines.append("Readers wait for it. If it clears a table that they must read first, add 'readers: before'.")
        if not member.step:
            lines.append(f"If it is no part of the load, exclude it: --exclude {shlex.quote(member.name)}")
        self.mistakes.add(place, "\n  ".join(lines))

    def cycle(self, cycle: list[Member], needs: Edges, declared: Edges) -> None:
        links = [f"{b.name} is after {a.name}, {needs[b][a].why}" for a, b in pairwise(cycle)]
        pairs = [(first, then) for first, then in pairwise(cycle) if first not in declared[then]][::-1]
        stated = {(edge.first, edge.then) for edge in self.tables.as_stated()}
        pairs.sort(key=lambda pair: (pair in stated, -writes_back(self.tables.old_rows, *pair)))
        choices = [choice(b, a, f", if it needs nothing that {a.name} does in this run") for a, b in pairs]
        risk = "A step that goes first reads what the last run left. If it needs this run's rows, its result is stale."
        fix = ["Choose one:", *choices, risk] if choices else ["Remove one of the needs."]
        self.mistakes.add(cycle[0].place, "\n  ".join(["these steps wait for each other in a cycle:", *links, *fix]))

    def against_sign(self, claim: Claim, why: str | None) -> None:
        """`why` the tables call for the other order, if they call for one."""
        first, then, author, cause = claim
        if self.mistakes.is_new("order", first, then) and (why or self.mistakes.is_new("order", then, first)):
            found = f"the tables put {first.name} after {then.name}, {why}" if why else "nothing keeps that order"
            choices = [
                choice(first, then, f", if {first.name} must not see what {then.name} does in this run"),
                choice(then, first, f", if {first.name} needs what {then.name} does in this run"),
            ]
            self.mistakes.add(author.place, "\n  ".join([f"{cause}, but {found}. Choose one:", *choices]))

    def writers(self, key: Key, first: Member, then: Member) -> None:
        if not self.mistakes.is_new("order", first, then):
            return
        if self._loss(key, first, then) > self._loss(key, then, first):
            first, then = then, first
        does = f"{first.name} {self.tables.does(first, key)} {key} and {then.name} {self.tables.does(then, key)} it"
        choices = [choice(a, b, self._situation(key, a, b)) for a, b in ((first, then), (then, first))]
        if self.tables.gives_less(then, first, key):
            does += f". The first to insert a key decides its row, and {then.name} may have no data for some columns"
        elif self.tables.may_disagree(first, then, key):
            does += ". The first to insert a key decides its row, and their other columns may differ"
        elif testing := next((each for each in (first, then) if self.tables.tests_target(each, key)), None):
            does += f". {testing.name} tests {key} by no unique key, and one row there may keep many out"
        cause = f"{does}, so their order matters, but nothing tells it. Choose one:"
        self.mistakes.add(then.place, "\n  ".join([cause, *choices]))

    def table_object(self, change: Change[Member], other: Member) -> None:
        step, table = change.step, change.subject.table
        if self.mistakes.is_new("order", step, other):
            does = self.tables.does(other, table) if table and table in self.tables.roles[other] else "also changes"
            cause = (
                f"{step.name} {change} and {other.name} {does} {table}, so their order matters, but nothing tells it."
            )
            choices = [
                choice(step, other, f", if that change must hold for {other.name}"),
                choice(other, step, f", if it must not hold for {other.name}"),
            ]
            self.mistakes.add(step.place, "\n  ".join([f"{cause} Choose one:", *choices]))

    def _loss(self, key: Key, first: Member, then: Member) -> int:
        """How bad this order is if it is the wrong one."""
        earlier, later = self.tables.writers[key][first], self.tables.writers[key][then]
        if self.tables.gives_less(first, then, key):
            return 3  # its placeholders would keep the real rows out
        if earlier in FILLING_ROLES and self.tables.tests_target(then, key):
            return 2  # it may skip all its rows
        if self.tables.renames(then, key) and (earlier in _RESTORES or key in self.tables.footprints[first].creates()):
            return 2 if self._keeps_old_table(then, key) else 0
        if earlier in _RESTORES and later in ("drop", "drop_schema", "reset", "empty", "scratch"):
            return 3 if earlier != "reset" or later == "drop" else 0  # what was just built is thrown away
        if earlier in FILLING_ROLES and self.tables.clears(then, key) and self.tables.side(then, key) == "before":
            return 3  # this pair is open only if no reader would get the rows
        if earlier in FILLING_ROLES and later in ("reset", "empty") and not self.tables.has_pure_readers(key):
            return 3  # no step would get the rows
        if later in ("append", "merge") and (_ERASURE.search(first.name) or self._removes_duplicates(first, key)):
            return 3  # the removed rows would come back
        if earlier in _DISCARDS_ROWS and later not in _RESTORES:
            return 2  # the later step finds no rows
        if earlier in FILLING_ROLES and later == "change" and "delete" in self.tables.footprints[then].verbs[key]:
            return 2  # the new rows may be among those that are deleted
        if earlier in FILLING_ROLES and self._may_only_remove(then, key) and not self._may_only_remove(first, key):
            return 2
        if earlier in FILLING_ROLES and later == "alter":
            return 2  # a narrow column has already rounded the new values
        return int(self.tables.footprints[first].reads_rows(key))

    def _removes_duplicates(self, member: Member, key: Key) -> bool:
        return self.tables.writers[key][member] == "change" and self.tables.footprints[member].removes_duplicates(key)

    def _may_only_remove(self, member: Member, key: Key) -> bool:
        """Whether it declares the write, and shows neither an insert nor a source of rows."""
        footprint = self.tables.footprints[member]
        return key in footprint.declared_writes and "append" not in footprint.verbs[key] and not footprint.sources()

    def _keeps_old_table(self, renamer: Member, key: Key) -> bool:
        """Whether its rename more likely moves the last run's table away than puts a new one in place."""
        new = self.tables.footprints[renamer].renames[key]
        is_filled = any(role in FILLING_ROLES for each, role in self.tables.writers[key].items() if each is not renamer)
        is_backup = suggests_old_rows([new.name, new.schema], key)
        return is_backup or not is_filled or self.tables.has_pure_readers(key)

    def _situation(self, key: Key, first: Member, last: Member) -> str:
        """When this order of two writers is the right one."""
        earlier, role = self.tables.writers[key][first], self.tables.writers[key][last]
        if role in ("drop", "drop_schema"):
            return f", so that {key} is gone after the run"
        if role in ("reset", "empty"):
            return f", so that {key} is empty after the run"
        if self.tables.may_disagree(first, last, key):
            return f", if the row of {first.name} is right for a key that both have"
        if earlier == role == "append" and self.tables.tests_target(last, key):
            return f", if the rows of {first.name} must keep those of {last.name} out"
        if earlier == role == "append" and self.tables.tests_target(first, key):
            return f", if {first.name} must not see the rows of {last.name}"
        if role in _RESTORES:
            return f", if {key} must end as {last.name} makes it"
        if "alter" in (earlier, role) and not FILLING_ROLES.isdisjoint((earlier, role)):
            return f", if the new rows need the {'old' if role == 'alter' else 'changed'} columns of {key}"
        if earlier in FILLING_ROLES and self._removes_duplicates(last, key):
            return f", if {last.name} must also remove duplicates that {first.name} brings"
        if role == "change" and earlier in FILLING_ROLES and "delete" in self.tables.footprints[last].verbs[key]:
            return f", if {last.name} must also remove rows that {first.name} brings, as an erasure must"
        if role in FILLING_ROLES and (earlier not in FILLING_ROLES or self._may_only_remove(first, key)):
            return f", if {first.name} clears or prepares {key} for {last.name}"
        return f", if {last.name} works on the rows that {first.name} leaves"

    def overwritten(self, key: Key, first: Member, then: Member, reader: Member) -> None:
        what = "definition" if self.tables.defines(then, key) else "rows"
        cause = f"{first.name} and then {then.name} replace the {what} of {key}, and {reader.name} reads it."
        choices = [
            choice(reader, then, f", so that it gets the {what} of {first.name}"),
            choice(then, reader, f", so that it gets the {what} of {then.name}"),
        ]
        question = f"The tables do not tell whose {what} it needs. Choose one:"
        self.mistakes.add(reader.place, "\n  ".join([f"{cause} {question}", *choices]))

    def equal_tables(self, pair: Ambiguity[Member], original: Key, first: Member, last: Member) -> None:
        """`first` is the first step to change the original, and `last` the last to fill it."""
        copier, reader, key = pair
        if not self.mistakes.is_new("order", copier, first):
            return
        cause = (
            f"{copier.name} copies {original} to {key} after {last.name} has filled it, "
            f"so {reader.name} would compare two equal tables. Choose one:"
        )
        choices = [
            choice(copier, first, f", so that {key} gets the old rows"),
            choice(last, copier, f", so that {reader.name} checks the copy"),
            f"If {reader.name} needs {key} as the last run left it, remove what puts {copier.name} before it.",
        ]
        self.mistakes.add(copier.place, "\n  ".join([cause, *choices]))

    def move(self, move: Move[Member], declared: Edges) -> None:
        copier, deleter, reader, source, target = move
        if not self.mistakes.is_new("order", deleter, reader):
            return
        lines = [
            f"{copier.name} and then {deleter.name} move rows from {source} to {target}, and {reader.name} reads both "
            "tables. Between the two it would get those rows twice. Choose one:"
        ]
        for first, then, when in ((deleter, reader, "after"), (reader, copier, "before")):
            situation = f", so that {reader.name} reads {when} the move"
            if in_the_way := [each.name for each in declared[first] if then in reach([each], declared)]:
                fix = f"First remove {some(in_the_way)} from the needs of {first.name}."
                lines.append(f"To run {first.name} before {then.name}{situation}: {fix}")
            else:
                lines.append(choice(first, then, situation))
        lines.append(f"If {reader.name} checks the copy, number the three files in that order.")
        self.mistakes.add(reader.place, "\n  ".join(lines))

    def readers(self, undecided: list[Ambiguity[Member]], *, are_all: bool, is_stage: bool) -> None:
        """Of one writer. A `readers` line would also move its other readers, unless these `are_all`."""
        writer, reader, key = undecided[0]
        cause = self._shared_table(undecided, key)
        is_input = all(prepares_input(self.tables.old_rows, *each) for each in undecided)
        is_safe = self.tables.only_reflects_targets(writer) and all(m.deleter is not writer for m in moves(self.tables))
        is_safe = is_safe and not any(self._discards_queue(each) for each in undecided)
        is_input = is_input or is_stage or is_safe
        late, early = self._situations(undecided[0])
        if are_all and not _is_container(writer) and not self.tables.footprints[writer].readers:
            # The line is about all these tables, so the choice must show the readers of each.
            others = list(dict.fromkeys(each.key for each in undecided if each.key != key))
            cause = " ".join([cause, *(self._shared_table(undecided, other) for other in others[:MOST_TABLES])])
            names = list(dict.fromkeys(each.reader.name for each in undecided))
            choices = [
                f"To run {some(names)} before {writer.name}{late}: {_line_to_add(writer, 'readers: before')}",
                f"To run {writer.name} before {some(names)}{early}: {_line_to_add(writer, 'readers: after')}",
            ]
            if is_input:
                choices.reverse()
            if len({each.reader for each in undecided}) > 1:
                one_by_one = "If it belongs between its readers, order them one by one:"
                choices += [one_by_one, choice(reader, writer, late), choice(writer, reader, early)]
        elif is_input:
            choices = [choice(writer, reader, early), choice(reader, writer, late)]
        else:
            choices = [choice(reader, writer, late), choice(writer, reader, early)]
        if self.tables.footprints[writer].stores_a_position(key) and not is_input:
            choices.append(f"If {key} is a watermark and moves first, {reader.name} may skip rows for good.")
        question = "The tables do not tell which goes first. Choose one:"
        self.mistakes.add(writer.place, "\n  ".join([f"{cause} {question}", *choices]))

    def _discards_queue(self, pair: Ambiguity[Member]) -> bool:
        takes_rows = self.tables.footprints[pair.reader].takes_rows_from(pair.key)
        return takes_rows and self.tables.old_rows.may_discard_input(*pair)

    def _situations(self, pair: Ambiguity[Member]) -> tuple[str, str]:
        """When the writer belongs after its readers, and when before them."""
        writer, _, key = pair
        if self.tables.empties_input(pair):
            return f", if {key} gets rows from outside the plan", f", if {key} holds only the last run's rows"
        if self.tables.footprints[writer].may_only_clean_up(key):
            return f", if {writer.name} clears {key} after the load", f", if {writer.name} fills or prepares {key}"
        if self.tables.writers[key][writer] in FILLING_ROLES:
            return f", if the old rows of {key} are needed", f", if the new rows of {key} are needed"
        return f", if {key} must be read before that change", f", if {key} must be read after that change"

    def split(self, pair: Ambiguity[Member], other: Key, *, is_stage: bool) -> None:
        """`readers: before` would also move what the writer does to the other table, so it is not offered."""
        writer, reader, key = pair
        cause = (
            f"{self._shared_table([pair], key)} {writer.name} would go first, since it also "
            f"{self.tables.does(writer, other)} {other}, and rows that came into {key} from outside would be lost."
        )
        early = f", if {key} holds only the last run's rows"
        choices = [
            f"To load those rows: Move what clears {key} to a script of its own, with 'readers: before'.",
            f"To run {writer.name} before {reader.name}{early}: {need_to_add(reader, writer)}",
        ]
        if not _is_container(writer) and not self.tables.footprints[writer].readers:
            choices[1] = f"To run {writer.name} before its readers{early}: {_line_to_add(writer, 'readers: after')}"
        if is_stage:
            choices.reverse()
        self.mistakes.add(writer.place, "\n  ".join([f"{cause} Choose one:", *choices]))

    def _shared_table(self, undecided: list[Ambiguity[Member]], key: Key) -> str:
        writer = undecided[0].writer
        names = list(dict.fromkeys(each.reader.name for each in undecided if each.key == key))
        verb = "reads" if len(names) == 1 else "read"
        if all(self.tables.old_rows.may_back_up(*each) for each in undecided if each.key == key):
            use = f"{verb} it, perhaps to keep its old rows"
        elif any(self.tables.old_rows.may_discard_input(*each) for each in undecided if each.key == key):
            use = f"{verb} it, perhaps for rows from outside the plan, since {writer.name} brings no new ones"
        elif self.tables.writers[key][writer] in FILLING_ROLES:
            use = f"{verb} it, perhaps for its old rows, as with a watermark or a search for changes"
        else:
            use = f"{verb} it"
        return f"{writer.name} {self.tables.does(writer, key)} {key}, and {some(names)} {use}."


def _is_container(member: Member) -> bool:
    return bool(member.step and member.step.children)


def choice(first: Member, then: Member, consequence: str = "") -> str:
    return f"To run {first.name} before {then.name}{consequence}: {need_to_add(then, first)}"


def need_to_add(member: Member, *firsts: Member) -> str:
    """With the needs that it has, since a second `needs` would be refused, or take their place."""
    names = [*(selector for selector, _ in member.needs or ()), *(first.name for first in firsts)]
    listed = ", ".join(map(_yaml_text, names))
    if member.needs is None or (member.step and member.in_header):
        return _line_to_add(member, f"needs: [{listed}]")
    return (
        f"Change its needs to 'needs: [{listed}]' in {f'the step {member.name}' if member.step else member.place.file}."
    )


def _yaml_text(name: str) -> str:
    return name if re.fullmatch(r"\w[\w/.-]*", name) else json.dumps(name, ensure_ascii=False)


def _line_to_add(member: Member, entries: str) -> str:
    file = member.place.file
    if member.step:
        return f"Add '{entries}' to the step {member.name}."
    if file.lower().endswith((".yaml", ".yml")):
        lines = entries.replace("], ", "]' and '")
        return f"Add '{lines}' at the top of {file}."
    if file.lower().endswith(".sql"):
        return f"Add the line '-- loadplan: {{{entries}}}' at the top of {file}."
    return f"Add the line '# loadplan: {{{entries}}}' at the top of {file}, below any #! line."

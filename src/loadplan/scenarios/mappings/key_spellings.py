"""Keeps another spelling, such as 123 after 00123, from silently becoming a second key.

The shapes of the key's source columns raise the doubt. The stored keys settle it, or a sample behind a hash.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import closing
from decimal import Decimal
from hashlib import sha256
from unicodedata import category, combining, normalize

import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from loadplan.databases.bulk.base import Column
from loadplan.model.states import FailedCheck
from loadplan.scenarios.acceptance import fail_unless_accepted
from loadplan.scenarios.files import FILE, LINE
from loadplan.scenarios.files.columns import shown
from loadplan.scenarios.mappings.key_shapes import INVISIBLE, UNUSUAL, Shape, Shapes, learn, respelled_dates, shapes_of
from loadplan.scenarios.mappings.lookups import is_text
from loadplan.scenarios.mappings.mixed_columns import as_text_values
from loadplan.scenarios.mappings.sources import origin
from loadplan.scenarios.mappings.staging import GOOD, Stage
from loadplan.scenarios.mappings.state import TargetState
from loadplan.scenarios.session import Session
from loadplan.sql.placeholders import literal

KEY_SPELLINGS = "key_spellings"
_ENTRY = "shapes in keys"
_SAMPLED = 500  # values of each source column
_SMALL_DELTA = 10  # new keys, which may all have a new shape by chance
_SHORTENED = re.compile(r"(?<![^\W_])[1-9](?:[.,]\d+)?E\+(?:1[1-9]|[2-9]\d)(?![^\W_])")  # from 12 digits
_NOISE = (
    (rf"[{INVISIBLE}\x{{300}}-\x{{36f}}]", ""),  # and accents
    (r"(^|[^\w.])(\d+)(?:[.,]0+|([.,]\d*[1-9])0+)($|[^\w.])", r"\1\2\3\4"),  # zeros that end a fraction
)
_SEPARATORS = (r"[^\pL\pN\pM]", "")
_LEADING_ZEROS = (r"(^|\D)0+(\d)", r"\1\2")
# The first makes 555-0123 equal to 5550123, and the second makes 12-007 equal to 12-7. No single form does both.
_CANONICAL_FORMS = ((*_NOISE, _SEPARATORS, _LEADING_ZEROS), (*_NOISE, _LEADING_ZEROS, _SEPARATORS))

_Replacements = tuple[tuple[str, str], ...]


class _Stored(Struct):
    inputs: dict[str, Shapes] = {}  # source columns of a computed key
    samples: dict[str, dict[str, str]] = {}  # of those, as `_sample` gives them
    columns: dict[str, Shapes] = {}  # the table's own
    rows: int = 0  # of the table. Another number shows that something else has written it.


class KeySpellings:
    def __init__(
        self, stage: Stage, table: str, key: Mapping[str, Column], state: TargetState, session: Session
    ) -> None:
        self._stage, self._port, self._table, self._state, self._session = stage, stage.port, table, state, session
        self._old = {name: stage.port.quote(column.name) for name, column in key.items()}
        self._new = {name: stage.value(name, key) for name in key}
        self._texts = [name for name, column in key.items() if is_text(column if column.type else stage.columns[name])]
        self._staged = f"from {stage.table} where {GOOD}"
        self._stored = _Stored()

    def check(self) -> None:
        inputs = self._stage.key_inputs
        if not (self._texts or inputs):
            return
        stored = self._stored = self._state.get(_ENTRY, _Stored) or _Stored()
        if (rows := self._count()) != stored.rows:
            stored.columns, stored.rows = {}, rows
        if not rows:
            stored.inputs, stored.samples = {}, {}
        is_followed = bool(inputs) and (not rows or inputs.keys() <= stored.inputs.keys())
        is_doubted = False
        for name, value in inputs.items():
            is_doubted |= self._check_column(name, value, stored.inputs.setdefault(name, {}), is_input=True)
        for name in self._texts:
            if is_followed and name in self._stage.computed:
                stored.columns.pop(name, None)
                continue
            if name not in stored.columns:
                stored.columns[name] = {}
                for batch in self._read([self._old[name]], f"from {self._table}") if rows else ():
                    learn(stored.columns[name], list(shapes_of(batch[0].drop_null())))
            is_doubted |= self._check_column(name, self._new[name], stored.columns[name], is_input=False)
        if is_doubted and self._texts:
            self._compare_values()

    def save(self) -> None:
        """After the rows are written."""
        if self._stored.inputs or self._stored.columns:
            self._stored.rows = self._count()
            self._state.put(_ENTRY, self._stored)

    def _count(self) -> int:
        return int(self._port.run(f"select count(*) from {self._table}")[0][0])

    def _read(self, values: list[str], rows: str) -> Iterator[list[pa.Array]]:
        listed = ", ".join(f"{self._port.text(sql)} as _{at}" for at, sql in enumerate(values))
        with closing(self._port.read(f"select {listed} {rows}")) as reader:
            for batch in reader:
                yield [as_text_values(each).cast(pa.string()) for each in batch.columns]

    def _is_new(self) -> str:
        return self._port.lacks(self._table, list(self._new.values()), list(self._old.values()))

    def _check_column(self, name: str, value: str, known: Shapes, is_input: bool) -> bool:
        """Returns whether the stored keys must be compared."""
        found, counts, may_be_shortened = dict[str, dict[Shape, int]](), dict[str, int](), False
        picked, is_doubted = dict[str, list[str]](), False
        for files, values in self._read([f"coalesce({FILE}, '')", value], self._staged):
            may_be_shortened |= bool(pc.match_substring(values, "E+").true_count)
            for file in pc.unique(files).to_pylist():
                own = values.filter(pc.equal(files, file)).drop_null()
                counts[file] = counts.get(file, 0) + len(own)
                found.setdefault(file, {}).update(shapes_of(own))
                picked.setdefault(file, own[:: len(own) // _SAMPLED + 1].to_pylist())
        if may_be_shortened and "" in found:  # from a query: the reader of a file has checked its own
            self._refuse_shortened(name if is_input else f"the key ({name})", value)
        for file, seen in sorted(found.items()):
            has_doubts = bool(known) and any(s.outline not in known or s.rivals(known) for s in seen)
            if (dates := respelled_dates(list(seen), counts[file], known)) or (has_doubts and is_input):
                has_doubts &= self._check_file(name, value, file, dates, known)
            learn(known, list(seen))
            is_doubted |= has_doubts or any(UNUSUAL in outline for outline in known)
            if is_input:
                sample = [*self._stored.samples.get(name, {}).items(), *_sample(picked[file]).items()]
                self._stored.samples[name] = dict(sample[-_SAMPLED:])
        return is_doubted

    def _refuse_shortened(self, label: str, value: str) -> None:
        text = self._port.text(value)
        suspects = self._port.run(
            f"select {FILE}, {LINE}, {text} {self._staged} and {text} like '%E+__%' and {self._is_new()} order by 1, 2"
        )
        if shortened := [row for row in suspects if _SHORTENED.search(row[2])]:
            file, line, own = shortened[0]
            self._fail(
                f"{origin(file, line)}: {label} is {own!r}, as a spreadsheet writes a long number without "
                f"its last digits. Such rows: {len(shortened)}.",
                "Correct the source.\nIf the keys are right",
            )

    def _check_file(self, name: str, value: str, file: str, dates: list[Shape], known: Shapes) -> bool:
        """Returns whether the key shows the column's text, so that the stored keys can tell."""
        own = f"{self._staged} and {value} is not null and coalesce({FILE}, '') = {literal(file, self._port.dialect)}"
        columns = [value, f"case when {self._is_new()} then {LINE} else 0 end", *(self._new[n] for n in self._texts)]
        rows = [row for part in self._read(columns, own) for row in zip(*(e.to_pylist() for e in part), strict=True)]
        new, stored = sorted((int(line), text, keys) for text, line, *keys in rows if line != "0"), self._stored
        texts = [text for _, text, _ in new]
        # A shape is harmless if a row that has it finds its stored key, as where the expression restores it.
        matched = shapes_of(pa.array([row[0] for row in rows if row[1] == "0"], pa.string()))
        outlines = {each.outline for each in matched} - known.keys()
        shapes = shapes_of(pa.array(texts, pa.string())).items()
        found = [at for each, at in shapes if each in dates and each not in matched and each.outline not in outlines]
        is_shown = any(re.search(rf"(?i)\b{re.escape(t.strip())}(?!\w)", k) for _, t, keys in new[:1] for k in keys)
        if new and not is_shown:
            missing = dict(stored.samples.get(name, {}).items() - _sample([row[0] for row in rows]).items())
            alike = {at: own[4:] == missing[form][4:] for at, form, own in _digests(texts) if form in missing}
            is_most = 2 * len(alike) >= min(len(new), len(missing))
            found += (at for at, is_same_value in alike.items() if is_most or is_same_value)
            # The sample may lack the keys of a delta, and no folding undoes a new prefix.
            if len(new) > max(_SMALL_DELTA, stored.rows / 2 * (stored.rows <= _SAMPLED)):
                places = range(0, len(new), len(new) // _SMALL_DELTA)
                odd = [at for at in places for s in shapes_of(pa.array([texts[at]])) if s.is_unseen(known)]
                found += odd if len(odd) / len(places) > len(rows) / len(new) / 2 else []
        if found:
            line, text, _ = new[min(found)]
            self._fail(
                f"{origin(file or None, line)}: {name} is {shown(text)}, but the keys of {self._table} also come from "
                f"values that are spelled otherwise. If this is a stored key in another spelling, it would be doubled.",
                "Correct the source, or restore the spelling under columns.\nIf the keys are new",
            )
        return is_shown

    def _compare_values(self) -> None:
        stored = self._read(["''", "0", *self._old.values()], f"from {self._table}")
        line_if_new = f"case when {self._is_new()} then {LINE} else 0 end"  # a collation may match another spelling
        staged = self._read([f"coalesce({FILE}, ' ')", line_if_new, *self._new.values()], self._staged)
        names = ["place", "line", *(f"_{name}" for name in self._new)]
        rows = pa.Table.from_batches(pa.record_batch(each, names) for part in (stored, staged) for each in part)
        rows = rows.drop_null()
        for form in _CANONICAL_FORMS:
            self._compare_forms(rows, form)

    def _compare_forms(self, rows: pa.Table, form: _Replacements) -> None:
        """Two spellings within the table, or within one file, are distinct codes. Each such pair allows a new one."""
        spelled = pc.binary_join_element_wise(*(rows[f"_{name}"] for name in self._texts), ", ")
        parts = (_canonical(rows[f"_{n}"], form) if n in self._texts else rows[f"_{n}"] for n in self._new)
        forms = pc.binary_join_element_wise(*parts, "\0")
        keys = pa.table([forms, rows["place"], rows["line"], spelled], ["key", "place", "line", "text"])
        pairs = keys.group_by("key").aggregate([("text", "min"), ("text", "max")])
        pairs = pairs.filter(pc.not_equal(pairs["text_min"], pairs["text_max"]))
        groups: dict[str, set[tuple[str, int, str]]] = {}
        for row in keys.filter(pc.is_in(forms, pairs["key"].combine_chunks())).to_pylist():
            groups.setdefault(row["key"], set()).add((row["place"], int(row["line"]), row["text"]))
        alike = [group for group in groups.values() if len({_spelling(text) for _, _, text in group}) > 1]
        apart = [each for each in alike if len({row[::2] for row in each}) == len({row[0] for row in each})]
        doubtful = [sorted(each, key=lambda row: (row[1] > 0, row)) for each in apart if any(row[1] for row in each)]
        new = pc.sum(pc.not_equal(rows["line"], "0")).as_py() or 0
        if 2 * len(doubtful) < min(new, self._stored.rows or new):  # a few may be alike by chance, as 1.5 and 15 are
            doubtful = [each for each in doubtful if len({_value(text) for _, _, text in each}) == 1]
        if len(doubtful) > len(alike) - len(apart):
            *others, (file, line, own) = doubtful[0]
            other = next(text for _, _, text in others if text != own)
            own, other = map(ascii if normalize("NFC", own) == normalize("NFC", other) else repr, (own, other))
            self._fail(
                f"{origin(file.strip(), line)}: the key ({', '.join(self._texts)}) is {own}, but {self._table} "
                f"or an earlier file spells it {other}. They would be two keys. Such keys: {len(doubtful)}.",
                "If they are one key, correct the source, or restore the spelling under columns.\n"
                "If they are distinct codes",
            )

    def _fail(self, problem: str, advice: str) -> None:
        check = FailedCheck(KEY_SPELLINGS, self._table)
        fail_unless_accepted(self._session, check, problem, f"Nothing was loaded. {advice}")


def _sample(texts: list[str]) -> dict[str, str]:
    return {form: own for _, form, own in _digests(texts)}


def _digests(texts: list[str]) -> Iterator[tuple[int, str, str]]:
    """Each text's position, with digests of a canonical form, and of its spelling followed by its value."""
    forms = [_canonical(pa.array(texts, pa.string()), form).to_pylist() for form in _CANONICAL_FORMS]
    for at, (text, *own_forms) in enumerate(zip(texts, *forms, strict=True)):
        spelling, value = (sha256(each.encode()).hexdigest() for each in (_spelling(text), _value(text)))
        for form in dict.fromkeys(own_forms):
            yield at, sha256(form.encode()).hexdigest()[:12], spelling[:4] + value[:4]


def _canonical(values: pa.Array, form: _Replacements) -> pa.Array:
    """Only letters and digits, without case, accents and leading zeros. A text with none stays as it is."""
    forms = pc.utf8_lower(pc.utf8_normalize(values, "NFKD"))
    for pattern, replacement in form:
        forms = pc.replace_substring_regex(forms, pattern, replacement)
    return pc.if_else(pc.equal(forms, ""), values, forms)


def _spelling(text: str) -> str:
    """Equal for 1-23 and 12-3, which are two keys in one spelling."""
    return "".join(sorted(text, key=str.isalnum)) + re.sub(r"\w+", "9", text)


def _value(text: str) -> str:
    """Its numbers, or else its punctuation and accents. Keys with one canonical form and value are no coincidence."""
    numbers = [Decimal(each.replace(",", ".")) for each in re.findall(r"(?:^-)?\d+(?:[.,]\d+)?", text)]
    marks = (each for each in normalize("NFKD", text) if category(each)[0] in "PS" or combining(each))
    return repr([each.normalize() for each in numbers] or [*marks])

"""What the names of tables, columns and scripts suggest about copies, renames and keys.

A name decides only whether to ask. With no question, a script that reads or renames a table waits for its rows.
"""

import re
from collections.abc import Iterable

from loadplan.compiler.lineage.names import Key

_PREVIOUS = ("prev", "previous", "prior", "prv")
_BACKUP = ("backup", "backups", "bak", "bck", "bk", "bkp", "bkup", "old", "opening", *_PREVIOUS)
_YESTERDAY = ("yesterday", "yday", "yest")
# These also name ordinary targets, as when a stage is loaded into a history.
_ARCHIVE = frozenset({"arch", "archive", "archived", "hist", "history", "snap", "snapshot"})
_KEPT = _ARCHIVE | {*_BACKUP, *_YESTERDAY, "before", "lag", "lagged", "last", "lst"}
# A phase ends the name or is followed by a word for the work, unlike in `pre_orders` and `after_sales`.
_WORK = (
    r"(?=$| ?(?:(?:re)?load|run|refresh|etl|import|update|merge|process|check|count|total|step|script|sql|hook|day))"
)
_SAVES_LAST = r"(?:save|remember) last\b(?! (?:id|key|run|load|sync|seen|date|time|ts|update|modif|process))"
_EARLIER = re.compile(rf"\b(?:(?:{'|'.join(_BACKUP + _YESTERDAY)})\b(?! hours)|(?:pre|before){_WORK}|{_SAVES_LAST})")
_LATER = re.compile(rf"\b(?:post|after|final|next){_WORK}")
_PERIOD = re.compile(rf"(?i)(?:{'|'.join(_PREVIOUS)})[\W_]?(?:year|quarter|month|week)")
_REJECTS = re.compile(r"rej|reject(s|ed)?|orphan(s|ed)?|quarantined?|errors?|invalid|bad")
_DRAFT = frozenset({"build", "new", "next", "shadow", "stage", "staging", "stg", "swap", "temp", "tmp", "wip", "work"})


def as_table(key: Key) -> Key:
    """A file's folder stands for a schema, and its name without the extensions for a table's."""
    if key.database:
        return key
    folder, _, name = key.name.rpartition("/")
    return Key("", folder, re.sub(r"(?i)(?:\.(?:csv|tsv|txt|parquet|jsonl?|ndjson|xlsx|gz|zst))+$", "", name))


def extends_name(copy: Key, table: Key) -> bool:
    """Whether its name is the table's with anything added. Letter case may be lost, so a long name need end no word."""
    name, own = as_table(copy).name.lower(), as_table(table).name.lower()
    before, found, after = name.partition(own) if own else ("", "", "")
    is_whole_word = not before[-1:].isalpha() and not after[:1].isalpha()
    return bool(found) and before + after not in ("", "s") and (is_whole_word or len(own) > 3)


def suggests_old_rows(names: Iterable[str], table: Key, *, is_filtered: bool = False) -> bool:
    """Whether a copy is named as an earlier state of the table, or only as an earlier state."""
    table = as_table(table)
    own = _words(table.name)
    for words in (_words(name) | _words_around(table.name, name) for name in names):
        signs = (words - own - _words(table.schema)) & _KEPT
        if signs and (own <= words or (words == signs and not is_filtered)):
            return True
    return False


def suggests_reader_first(reader: list[str], writer: list[str], table: Key, *, is_filtered: bool) -> bool:
    """Whether only the reader is named as earlier, or only the writer as later. A filter may select a past period."""

    def signs(pattern: re.Pattern[str], names: list[str]) -> set[str]:
        return {word for name in names for word in pattern.findall(" ".join(_word_list(name)))}

    reader = [_PERIOD.sub("", name) for name in reader] if is_filtered else reader
    found = (signs(_EARLIER, reader) - signs(_EARLIER, writer)) | signs(_LATER, [] if signs(_LATER, reader) else writer)
    own = _word_list(" ".join(as_table(table)[1:]))
    return bool(found - {*own, *(word.removesuffix("s") for word in own)} - signs(_EARLIER, own) - signs(_LATER, own))


def suggests_old_values(names: Iterable[str]) -> bool:
    return any(_EARLIER.search(" ".join(words)) or words[:1] == ["before"] for words in map(_word_list, names))


def is_older_generation(copy: Key, table: Key) -> bool:
    """Whether both are named as earlier states and differ only in a number, as `price_prev2` and `price_prev` do."""
    copy, table = as_table(copy), as_table(table)
    words = _words(table.name)
    return copy.name != table.name and _words(copy.name) == words and not words.isdisjoint(_KEPT)


def suggests_a_template(table: Key, copy: Key) -> bool:
    """Whether it is named as a table without rows, which only gives the copy its columns."""
    added = _words(f"{table.schema} {table.name}") - _words(f"{copy.schema} {copy.name}")
    return not added.isdisjoint({"blank", "empty", "skeleton", "template", "templates", "tmpl", "tpl"})


def suggests_rejects(table: Key) -> bool:
    return any(map(_REJECTS.fullmatch, _words(table.name)))


def suggests_retries(table: Key) -> bool:
    return suggests_rejects(table) or not _words(table.name).isdisjoint({"dlq", "err", "errs", "failed", "retry"})


def suggests_batches(table: Key) -> bool:
    """Whether it is named as a list of runs. A business date is advanced by the same SQL, but after the load."""
    words = _words(table.name)
    return bool(words & {"batch", "batches", "run", "runs"}) and not words & {*_KEPT, "date", "day"}


def is_draft_of(table: Key, final: Key) -> bool:
    """Whether it is named as the other's next state, as `sales_new` is for `sales`."""
    added = _words_around(final.name, table.name) - _words(final.name)
    return table.schema == final.schema and bool(added) and added <= _DRAFT


def suggests_a_surrogate_key(column: str) -> bool:
    return not _words(column).isdisjoint({"sk", "key", "hk", "hkey", "hashkey"})


def suggests_only_keys(table: Key) -> bool:
    """Whether it is named as a hub or a link of a Data Vault."""
    return not _words(f"{table.schema} {table.name}").isdisjoint({"hub", "hubs", "link", "links", "lnk"})


def _words_around(part: str, name: str) -> set[str]:
    """Letter case may be lost, so that only the known part shows where the words of `pricebackup` end."""
    before, found, after = name.lower().partition(part.lower())
    return _words(f"{before} {found} {after}") if found else set()


def _words(name: str) -> set[str]:
    return set(_word_list(name))


def _word_list(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())

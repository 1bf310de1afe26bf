"""A database converts text by its own rules, and knows nothing of a file's `decimal`, `date_format` and `timezone`."""

import json
import re
from collections.abc import Iterator, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from loadplan.databases.base import DatabaseError
from loadplan.databases.bulk.base import Column
from loadplan.model.files import FileOptions
from loadplan.scenarios.files import FILE, LINE, PROBLEM, dates
from loadplan.scenarios.files.columns import shown
from loadplan.scenarios.mappings.column_names import column_tokens, with_stored_names
from loadplan.scenarios.mappings.definition import File, Fragment, TableMapping
from loadplan.scenarios.mappings.expression_parts import SOURCE_ROW
from loadplan.scenarios.mappings.lookups import is_text, with_source_row
from loadplan.scenarios.mappings.sources import origin
from loadplan.scenarios.mappings.staging import Stage
from loadplan.scenarios.mappings.text_as_number import Conversion, conversions
from loadplan.sql.placeholders import literal, quote_identifier

_NUMBER = re.compile(
    r"u?(tiny|small|medium|big|huge)?int(eger|\d+)?\b|(un)?signed|"
    r"numeric|(num|int\d)\w*range|dec(imal)?\b|real|float|double|money|\?"
)
_MOMENT = re.compile(r"date(time|(multi)?range)?\b|timestamp|ts(tz)?(multi)?range|\?")
_ZONED = re.compile(r"timestamptz|timestamp.*with time zone|tstz|to_timestamp")
_GROUPED = r"(?<![\d.])[1-9]\d{0,2}[%s '\u00a0\u202f]\d{3}(?!\d)"
_WITH_OFFSET = re.compile(rf"\d:\d\d(?::[\d.]+)? ?({dates.ZONE}|UTC|GMT)")
_DROPS_ZONE = re.compile(r"(?i)(::|\bas)\s*(date|time|timestamp)\b(?! with )")
_PARSERS = {"postgresql": "to_date", "duckdb": "strptime", "mysql": "str_to_date"}


def refuse_misread_text(
    stage: Stage, mapping: TableMapping, expressions: Mapping[str, str], targets: Mapping[str, Column]
) -> None:
    """Looks at the text that reaches each conversion, so an expression that has respelled it passes."""
    source, written = mapping.source, [*mapping.columns.values(), *filter(None, (c.condition for c in mapping.checks))]
    options = source.options if isinstance(source, File) else FileOptions()
    if not (options.decimal or options.date_format or options.timezone):
        return
    port, texts = stage.port, {name: is_text(column) for name, column in stage.columns.items()}
    if options.timezone and port.converts_times:  # a date or a timestamp without a zone may be given the session's
        texts |= {name: True for name, each in stage.columns.items() if each.kind in (pa.date32(), pa.timestamp("us"))}
    for output, sql in expressions.items():
        type_ = targets[output].type.lower() if output in targets else ""
        for each in conversions(sql, type_, texts, port.dialect):
            if each.column in stage.computed or not (rules := list(_rules(stage, options, each.type))):
                continue
            if each.type == "to_timestamp" and _DROPS_ZONE.search(sql):
                continue
            value = with_source_row(
                with_stored_names(each.reached, port, stage.columns), "_rows", port.quote, port.dialect
            )
            cell = port.text(port.quote(each.column))
            rows = f"from {stage.table} as _rows where {PROBLEM} is null and {cell} <> ''"
            if not port.run(f"select 1 {rows} limit 1"):
                continue
            if port.converts_times and not is_text(column := port.describe(f"select {value} as _value {rows}")[0]):
                if "local" not in rules or not _MOMENT.match(column.type.lower()):
                    continue
                rules, value = ["local"], port.text(value)
            query = f"select {cell}, {value}, {FILE}, {LINE} {rows}"
            found = [row for row in port.run(query) if row[1] is None or isinstance(row[1], str)]
            for rule in rules:
                if row := next(_misread(rule, options, each.type, [row for row in found if row[1]]), None):
                    option = rule if rule in ("decimal", "date_format") else "timezone"
                    is_whole = all(cell.strip() == (text or "").strip() for cell, text, *_ in found)
                    is_whole &= rule != "decimal" or _has_typed_cells(source)
                    raise DatabaseError(
                        f"{origin(row[2], int(row[3]))}: {output}: the database would convert the text {shown(row[1])} "
                        f"without regard to {option} {getattr(options, option)!r}. Nothing was loaded.\n"
                        + _advice(rule, options, each, sql.rstrip(), is_whole, port.dialect)
                        + " Keep any variables, which are shown as their values."
                        * any("${" in f.written for f in written)
                    )


def _has_typed_cells(source: File | Fragment) -> bool:
    """Then a point may be a stored number's, which only the file's reader can tell."""
    return isinstance(source, File) and bool(
        re.search("(?i)excel|xls|json|parquet", source.options.format or source.path)
    )


def _rules(stage: Stage, options: FileOptions, type_: str) -> Iterator[str]:
    """The ways in which a conversion to that type may differ from the options."""

    def setting(name: str) -> str:
        return str(stage.port.run(f"select current_setting('{name}')")[0][0]).removeprefix("Etc/")

    dialect = stage.port.dialect
    if options.decimal and _NUMBER.match(type_) and (options.decimal, type_[:5]) != (".", "money"):
        yield "decimal"
    if options.date_format and _MOMENT.match(type_):
        order = "".join(re.findall("%([YymdbB])", dates.percent_codes(options.date_format)))
        is_certain = order == "Ymd" or ("Y" in order and "m" not in order)
        is_own = dialect == "postgresql" and "Y" in order and setting("DateStyle").endswith(order.upper())
        if not is_certain and not is_own:
            yield "date_format"
    if options.timezone and _ZONED.match(type_):
        if dialect in ("postgresql", "duckdb") and setting("TimeZone") != options.timezone.removeprefix("Etc/"):
            yield "local"
    elif options.timezone and _MOMENT.match(type_):
        yield "offset"


def _misread(rule: str, options: FileOptions, type_: str, rows: list[tuple[str, ...]]) -> Iterator[tuple[str, ...]]:
    """Each row starts with the file's cell and the text that is converted."""
    if rule == "decimal":
        comma = "" if "range" in type_ else ","  # a range has one between its bounds
        number = re.compile(_GROUPED % "." + r"|\d,\d" * len(comma) if options.decimal == "," else _GROUPED % comma)
        for row in rows:
            quote = '"' * bool(comma and row[0].startswith(("{", "[")))  # JSON's own numbers are plain
            yield from (row for each in number.findall(row[1]) if quote + each in row[0])
    elif rule == "date_format":
        codes = re.findall(r".*%[YymdbB]", dates.percent_codes(options.date_format or ""))[0]
        pattern = rf"(?:^|\D)(?P<all>{dates.format_pattern(codes)})(?:\D|$)"
        matches = pc.extract_regex(pa.array([row[1] for row in rows], pa.string()), pattern).to_pylist()
        for row, match in zip(rows, matches, strict=True):
            if match and re.sub(r"\d+:.*|\D", "", match["all"]) in re.sub(r"\D", "", row[0]):
                yield row
    elif rule == "local":
        yield from (row for row in rows if re.search(r"\d", row[1]) and not _WITH_OFFSET.search(row[1]))
    else:
        same = "Z|UTC|GMT|[-+][0:]+" if options.timezone in ("UTC", "Etc/UTC") else ""
        yield from (row for row in rows if not all(re.fullmatch(same, each) for each in _WITH_OFFSET.findall(row[1])))


def _advice(rule: str, options: FileOptions, found: Conversion, sql: str, is_whole: bool, dialect: str) -> str:
    """`is_whole` if the converted text is the file's cell, so that a type can take the conversion's place."""
    name, text, zone = sql[found.name], sql[found.operand], literal(options.timezone, dialect)
    start, end = sql[: found.operand.start], sql[found.operand.stop :]
    if "range" in found.type:
        return f"Respell {name} in the expression, or have its bounds in two columns and state their types."
    if rule == "decimal" and not is_whole:
        bare, mark = (
            with_source_row(text, SOURCE_ROW, lambda each: quote_identifier(each, dialect), dialect),
            "." if options.decimal == "," else ",",
        )
        for token in reversed(column_tokens(bare, [found.column], dialect)):
            bare = f"{bare[: token.start]}replace({token.text}, '{mark}', ''){bare[token.end :]}"
        plain = f"{start}replace(replace({bare}, ' ', ''), ',', '.'){end}"
        return f"Write the expression as {json.dumps(plain, ensure_ascii=False)}."
    if is_whole and found.type != "to_timestamp":
        line = json.dumps(start + name + end, ensure_ascii=False)
        type_ = "date" if rule == "date_format" and re.match(r"date\b", found.type) else "timestamp"
        type_ = "'decimal(38,6)'" if rule == "decimal" else "timestamptz" if _ZONED.match(found.type) else type_
        return (
            f'Add "types: {{{found.column}: {type_}}}" in place of any other type for it, so that {found.column} is '
            f"read as the options say and empty text is null. Write the expression as {line}."
            + f" Adapt any other use of {found.column} as text."
        )
    if rule == "date_format":
        codes = dates.percent_codes(options.date_format or "")
        for code, word in {"%Y": "YYYY", "%y": "YY", "%m": "MM", "%d": "DD"}.items() if dialect == "postgresql" else ():
            codes = codes.replace(code, word)
        how = f"{_PARSERS[dialect]}(TEXT, '{codes}')" if dialect in _PARSERS else "substr"
        return f"Take the date from {text} with {how}, and add any time of day to it."
    if rule == "local":
        return f"Make a timestamp without a zone of {text}, and follow it with: at time zone {zone}"
    return f"Make a timestamp with a zone of {text}, and convert it to the zone {zone}."

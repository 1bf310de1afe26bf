"""Numbers as people spell them, rewritten as plain text. No digit passes through a float."""

from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from loadplan.scenarios.files.columns import is_within, matching, present

WHOLE = r"-?\d+"
EXPONENT = r"(?:[eE][-+]?\d{1,3})"
_SPACES = " '\u00a0\u202f\u2019"


def is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_decimal(kind) or pa.types.is_floating(kind))


def is_whole(kind: pa.DataType | None) -> bool:
    return kind is not None and bool(pa.types.is_integer(kind) or (pa.types.is_decimal(kind) and not kind.scale))


def exact_limit(kind: pa.DataType | None) -> int:
    """From this size, one float stands for several whole numbers."""
    return 1 << 24 if kind == pa.float32() else 1 << 53


def read_numbers(values: pa.Array, mark: str) -> pa.Array:
    """Each value as it reads if `mark` is the decimal mark, or null."""
    other = "," if mark == "." else "."
    simple = matching(values, rf"-?\d+(?:[{mark}]\d+)?")
    if present(simple) < present(values):
        if not is_within(values, ")", "9") or pc.ends_with(values, "-").true_count:
            values = pc.replace_substring_regex(
                pc.replace_substring(values, "\u2212", "-"), r"^\((.*)\)$|^(.*)-$", r"-\1\2"
            )
        grouped = "|".join(rf"[1-9]\d{{0,2}}(?:[{each}]\d{{3}})+" for each in (other, _SPACES))
        indian = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if mark == "." else ""
        number = rf"(?:(?:\d+|{grouped}{indian})(?:[{mark}]\d*)?|[{mark}]\d+){EXPONENT}?"
        simple = matching(values, rf"[-+]?(?:{number}|(?i:nan|inf|infinity))")
        simple = pc.replace_substring_regex(simple, rf"^\+|[{other}{_SPACES}]", "")
    return simple if mark == "." else pc.replace_substring(simple, ",", ".")


def without_exponents(values: pa.Array) -> pa.Array:
    """Arrow's own handling of exponents can overflow unnoticed."""
    mask = pc.match_substring_regex(values, rf"^-?(?:\d+\.?\d*|\.\d+){EXPONENT}$").fill_null(False)
    if not mask.true_count:
        return values
    plain = [f"{Decimal(each):f}" for each in values.filter(mask).to_pylist()]
    return pc.replace_with_mask(values, mask, pa.array(plain, pa.string()))

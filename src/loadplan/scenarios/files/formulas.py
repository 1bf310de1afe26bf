"""Text in a CSV file that a spreadsheet would run as a formula. A leading apostrophe makes it plain text there."""

import pyarrow as pa
import pyarrow.compute as pc

from loadplan.model.files import FileOptions
from loadplan.scenarios.files.intervals import INTERVAL
from loadplan.scenarios.files.literals import joined, refuse

_SIGN = r"\s*[-+=@\x{ff0b}\x{ff0d}\x{ff1d}\x{ff20}]"  # some spreadsheets take the full-width signs as well
# A sign alone, numbers, amounts, phone numbers and intervals. None of them can call a function.
_HARMLESS = rf"{_SIGN}\s*|\s*[-+](?:[-\d\s\pZ().,:/'%\p{{Sc}}]*(?:[eE][-+]?\d+|(?:x|ext\.?) ?\d+)?|(?i:inf|infinity))"


def guarded(text: pa.Array, options: FileOptions) -> pa.Array:
    if options.formulas == "escape":
        return pc.if_else(_is_formula(text, "'*"), joined("'", text), text)
    if not options.formulas:
        fix = "Set formulas to escape (which puts ' before it) or keep."
        refuse(_is_formula(text, ""), text, f"would run as a formula in a spreadsheet. {fix}")
    return text


def unescaped(text: pa.Array) -> pa.Array:
    return pc.if_else(_is_formula(text, "'+"), pc.utf8_slice_codeunits(text, 1), text)


def _is_formula(text: pa.Array, apostrophes: str) -> pa.Array:
    """A formula behind apostrophes is escaped too, so that taking one away always restores the text."""
    signed = pc.match_substring_regex(text, f"^{apostrophes}{_SIGN}")
    if not signed.true_count:
        return signed
    return pc.and_not(signed, pc.match_substring_regex(text, f"^{apostrophes}(?:{_HARMLESS}|{INTERVAL})$"))

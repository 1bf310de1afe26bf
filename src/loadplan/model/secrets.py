"""Keeps passwords and secret values out of everything that is stored or shown."""

import re
from collections.abc import Iterable
from urllib.parse import quote, quote_plus

import msgspec

MASK = "***"


class Secrets:
    def __init__(self, values: Iterable[str | None] = ()) -> None:
        self._forms: frozenset[str] = frozenset()
        self._starts: frozenset[str] = frozenset()
        self._pattern: re.Pattern[str] | None = None
        for value in values:
            self.add(value)

    def add(self, value: str | None) -> None:
        if not value or value in self._forms:
            return
        forms = {value, value.strip(), quote(value), quote(value, safe=""), quote_plus(value), repr(value)[1:-1]}
        forms |= {value.replace("'", "''"), value.replace("'", "''").replace("\\", "\\\\")}
        forms.add(msgspec.json.encode(value).decode()[1:-1])
        # Messages are cut at line ends, so each line of a key file must be known by itself.
        forms.update(line for line in value.splitlines() if len(line) >= 8)
        self._forms |= forms - {""}
        self._starts |= {
            value[:length] for length in range(24, min(len(value), 128))
        }  # databases cut long values short
        self._pattern = re.compile("|".join(map(re.escape, sorted(self._forms | self._starts, key=len, reverse=True))))

    def holds_any(self, text: str) -> bool:
        """Short passwords such as "etl" turn up in ordinary values by chance, so they do not count."""
        return any(form in text for form in self._forms if len(form) >= 8)

    def mask(self, text: str) -> str:
        return self._pattern.sub(MASK, text) if self._pattern else text

    def mask_stream(self, text: str) -> tuple[str, str]:
        """The masked text that is safe to pass on, and the end that the next write may turn into a secret."""
        if not self._pattern:
            return text, ""
        forms = self._forms
        starts = range(max(0, len(text) - max(map(len, forms))), len(text))
        cut = next((at for at in starts if any(form.startswith(text[at:]) for form in forms)), len(text))
        cut = next((found.start() for found in self._pattern.finditer(text) if found.start() < cut < found.end()), cut)
        return self.mask(text[:cut]), text[cut:]

"""A step's name is its identity: a restart finds it by that."""

from collections import Counter

from loadplan.model.errors import Mistakes, Place

MAX_NAME = 500


class Names:
    def __init__(self, mistakes: Mistakes) -> None:
        self._mistakes = mistakes
        self._places: dict[str, Place] = {}
        self._repeats: Counter[str] = Counter()

    def __len__(self) -> int:
        return len(self._places)

    def stated(self, name: str, place: Place) -> str:
        """The user's own name, which must be free."""
        if name in self._places and self._mistakes.is_new("name", place):
            self._mistakes.add(place, f"the name '{name}' is also used at {self._places[name]}. Rename one of them.")
        return self.default(name, place)

    def default(self, base: str, place: Place) -> str:
        """`base`, or on repeats `base#2`, `base#3`."""
        if len(base) > MAX_NAME or not base.isprintable():
            self._mistakes.add(place, f"a step's name is one line of at most {MAX_NAME} printable characters.")
        name = base
        while name in self._places:
            self._repeats[base] += 1
            name = f"{base}#{self._repeats[base] + 1}"
        self._places[name] = place
        return name

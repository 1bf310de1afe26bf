"""A cache key for an object that cannot be hashed."""


class Identity:
    """Equal only for the very same object. It keeps that alive, since the id() of a freed object is used again."""

    __slots__ = ("_target",)

    def __init__(self, target: object) -> None:
        self._target = target

    def __hash__(self) -> int:
        return id(self._target)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Identity) and self._target is other._target

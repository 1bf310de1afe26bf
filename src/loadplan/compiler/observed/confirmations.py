"""The scripts whose tables a database has confirmed, kept between runs in a cache."""

import os
from collections.abc import Iterable
from contextlib import suppress
from hashlib import blake2b
from itertools import islice
from pathlib import Path

import msgspec

MAX_ENTRIES = 100


class Confirmations:
    def __init__(self, folder: Path, circumstances: Iterable[str]) -> None:
        """A confirmation holds only while all of `circumstances` stay the same."""
        self._path = folder / "witness.cache"
        self._key = blake2b("\0".join(circumstances).encode(errors="replace"), digest_size=16).digest()
        self._stored: dict[bytes, msgspec.Raw] = {}
        self.steps: set[str] = set()
        with suppress(OSError, KeyError, msgspec.DecodeError):
            self._stored = msgspec.msgpack.decode(self._path.read_bytes(), type=dict[bytes, msgspec.Raw])
            self.steps = msgspec.msgpack.decode(self._stored.pop(self._key), type=set[str])

    def add(self, steps: set[str]) -> None:
        if steps <= self.steps:
            return
        self.steps |= steps
        entries = {self._key: self.steps, **dict(islice(self._stored.items(), MAX_ENTRIES))}
        draft = self._path.with_suffix(f".{os.urandom(4).hex()}")
        with suppress(OSError):  # it is only a cache
            draft.write_bytes(msgspec.msgpack.encode(entries))
            draft.replace(self._path)

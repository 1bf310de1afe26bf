"""What databases have reported of an instance's steps, and the reviews that agents ask for."""

import msgspec

from loadplan.model.touches import Observation
from loadplan.repository.records import Run, to_json
from loadplan.repository.store import Store


class Observations:
    def __init__(self, store: Store) -> None:
        self.store = store

    def of_instance(self, instance: int) -> list[tuple[Observation, bool]]:
        """Each with whether its work stands."""
        return [(_decoded(text), bool(stands)) for text, stands in self.store.rows("observations", (instance,))]

    # For a run. The changes are parts of its own guarded transaction.

    def add(self, run: Run, seen: Observation, stands: bool) -> None:
        self.store.send("add_observation", (run.instance_id, run.number, seen.step, to_json(seen), stands))

    def outdate(self, run: Run, step: str) -> None:
        """Those of earlier runs, as the step starts over."""
        self.store.send("outdate_observations", (run.instance_id, run.number, step))

    def open_reviews(self, run: Run) -> list[tuple[str, int, Observation]]:
        return [(token, number, _decoded(text)) for token, number, text in self.store.rows("open_reviews", (run.id,))]

    def close_review(self, token: str, number: int, objection: str | None) -> None:
        self.store.send("close_review", (objection or "", token, number))

    # For an agent

    def ask_for_review(self, token: str, number: int, seen: Observation) -> None:
        self.store.send("add_review", (token, number, to_json(seen)))

    def verdict(self, token: str, number: int) -> str | None:
        """The objection, "" if there is none, or None while the run has yet to answer."""
        return next((verdict for (verdict,) in self.store.rows("verdict", (token, number))), None)


def _decoded(text: str) -> Observation:
    return msgspec.json.decode(text, type=Observation)

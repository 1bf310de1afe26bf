"""Makes a history from a seed, plays it, and shrinks one that fails."""

from contextlib import chdir
from dataclasses import dataclass, replace
from random import Random

from running.random_histories.events import WEIGHTS, bad_night, rows_arrive
from running.random_histories.installation import Installation
from running.random_histories.shapes import SHAPES, Shape
from running.random_histories.suggestions import finish
from running.random_histories.terminal import ViolationError


@dataclass
class History:
    shape: Shape
    declares_in_plan: bool
    has_partial_commits: bool
    events: list  # each with a seed of its own, so that it makes the same choices when others are left out

    def __str__(self):
        variables = "plan" if self.declares_in_plan else "project"
        return f"{self.shape.name}, with variables in the {variables}: {[each.__name__ for each, _ in self.events]}"


def generate(seed):
    choose = Random(seed)
    # Each history favours a few kinds of event, which then meet more often than they would among all.
    weights = [weight * (2 if event is bad_night else choose.choice([0.2, 1, 5])) for event, weight in WEIGHTS.items()]
    events = [bad_night, *choose.choices(list(WEIGHTS), weights, k=choose.randint(3, 11))]
    choose.shuffle(events)
    seeded = [(event, choose.getrandbits(32)) for event in (rows_arrive, *events)]
    return History(SHAPES[seed % len(SHAPES)], choose.random() < 0.5, choose.random() < 0.25, seeded)


def play(history, folder, url, repository):
    """Returns the installation, and the violation if there was one."""
    with chdir(folder):
        site = Installation(folder, history, url, repository)
        try:
            for event, seed in history.events:
                site.counts[f"event {event.__name__}"] += 1
                event(site, Random(seed))
            finish(site)
        except ViolationError as violation:
            return site, violation
    return site, None


def shrink(history, kind, new_place):
    """Leaves out each event that this kind of violation does not need. `new_place` gives a folder and databases."""
    for event in reversed(history.events[1:]):
        shorter = replace(history, events=[each for each in history.events if each is not event])
        violation = play(shorter, *new_place())[1]
        if violation and violation.kind == kind:
            history = shorter
    return history

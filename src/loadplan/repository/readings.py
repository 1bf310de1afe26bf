"""What tables held when an instance's loaders began to read them."""

from loadplan.repository.store import Store

Readings = dict[tuple[str, str], str]  # a SQL literal for each step and measure


def readings_of(store: Store, instance: int) -> Readings:
    return {(step, measure): value for step, measure, value in store.rows("readings", (instance,))}


def save_readings(store: Store, instance: int, readings: Readings) -> None:
    store.send_many("save_reading", ((instance, *key, value) for key, value in readings.items()))

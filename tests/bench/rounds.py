"""Runs one round of the export's measurements. All contenders run side by side, and take turns."""

import json
import time
from collections import defaultdict
from contextlib import ExitStack
from statistics import mean, median

from firestore_relay.settings.params import CONCURRENCY
from tests.bench import orders, usage
from tests.bench.contenders import EMPTY, EVERYTHING_ON, GOOGLE, fresh
from tests.bench.report import alternating
from tests.bench.sink import CountingSink

# By the documents' kilobytes: the events of one turn.
SIZES = {1: 50, 20: 15, 500: 2}
_TURNS = 6
_PAUSE, _SPACED_EVENTS = 0.2, 25
_STARTS = 3
_LATENCY, _BURST_EVENTS = 0.05, 500
# Node compiles what it runs often, so it needs many more events to reach its speed.
_WARM_UP, _NODE_WARM_UP = {1: 100, 20: 10, 500: 1}, {1: 1000, 20: 60, 500: 2}
_SETTLE = 0.2  # A server may still be starting in the background when it has answered.


def measure(contenders, without_bytecode):
    """Gives figures[measure][contender's name], in ms or MiB."""
    figures = defaultdict(dict)
    figures["start"], figures["idle memory"] = _starts(contenders)
    figures["start from source"], _ = _starts(without_bytecode)
    with ExitStack() as stack:
        calm, busy = (
            {name: stack.enter_context(fresh(each, CountingSink())) for name, each in contenders.items()}
            for _ in range(2)
        )
        for name, instance in busy.items():
            for title, figure in _burst(name, instance).items():
                figures[title][name] = figure

        # The order matters: an instance that has seen a large event has a larger heap.
        for size, count in SIZES.items():
            for name, instance in calm.items():
                _warm_up(name, instance, size)
            figures[f"edit {size}"] = _in_turns(calm, orders.update(size), count)
            figures[f"spaced {size}"] = _spaced(calm, orders.update(size))

        for size, count in SIZES.items():
            figures[f"rewrite {size}"] = _in_turns(calm, orders.update(size, rewrite=True), count // 2)
        _require_same_documents(calm)
        figures["whole doubles"] = _in_turns(calm, orders.whole_doubles(20), 8)
        figures["deep"] = _in_turns(calm, orders.deep_string(500), 4)

        idle = {name: calm[name] for name in (EVERYTHING_ON, EMPTY)}
        for size, count in {1: 50, 20: 50, 500: 20}.items():
            figures[f"excluded {size}"] = _in_turns(idle, orders.excluded(size), count, exported=False)
    return figures


def _starts(contenders):
    """Measures each contender's CPU up to its first row, and its memory then."""
    cpu, memory = defaultdict(list), defaultdict(list)
    for turn in range(_STARTS):
        for name, contender in alternating(contenders, turn):
            with fresh(contender, CountingSink()) as instance:
                instance.deliver([orders.update(1)])
                time.sleep(_SETTLE)
                cpu[name].append(usage.cpu_ms(instance.function))
                memory[name].append(usage.peak_mib(instance.function))
    return ({name: median(values) for name, values in found.items()} for found in (cpu, memory))


def _warm_up(name, instance, size):
    count = (_NODE_WARM_UP if name == GOOGLE else _WARM_UP)[size]
    _cpu_per_event(instance, orders.copies(count, orders.update(size)))


def _burst(name, instance):
    """Small events at full concurrency, while BigQuery takes its time. The first ones only warm it up."""
    instance.sink.latency = _LATENCY
    for count in (_NODE_WARM_UP[1] if name == GOOGLE else 3 * CONCURRENCY, _BURST_EVENTS):
        cost = _cpu_per_event(instance, orders.copies(count, orders.update(1)), CONCURRENCY)
    instance.sink.latency = 0
    requests = len(instance.sink.paths) * 1000 / _BURST_EVENTS
    return {"busy": cost, "requests": requests, "memory": usage.peak_mib(instance.function)}


def _in_turns(instances, template, count, *, exported=True):
    """Measures each instance's CPU per event. Short turns expose all to the same drift in speed."""
    costs = defaultdict(list)
    for turn in range(_TURNS):
        for key, instance in alternating(instances, turn):
            costs[key].append(_cpu_per_event(instance, orders.copies(count, template), exported=exported))
    return {key: mean(turns) for key, turns in costs.items()}


def _spaced(instances, template):
    """Measures each instance's CPU per event, idle time included, for events at least 200 ms apart."""
    before = {name: usage.cpu_ms(instance.function) for name, instance in instances.items()}
    for turn in range(_SPACED_EVENTS):
        for _, instance in alternating(instances, turn):
            instance.deliver(orders.copies(1, template))
        time.sleep(_PAUSE)
    used = {name: usage.cpu_ms(instance.function) - before[name] for name, instance in instances.items()}
    for instance in instances.values():
        instance.function.hang_up()
    return {name: total / _SPACED_EVENTS for name, total in used.items()}


def _cpu_per_event(instance, deliveries, concurrency=1, *, exported=True):
    before = usage.cpu_ms(instance.function)
    instance.deliver(deliveries, concurrency, exported=exported)
    used = usage.cpu_ms(instance.function) - before
    instance.function.hang_up()  # Or the server could close an idle connection just as it is used again.
    return used / len(deliveries)


def _require_same_documents(instances):
    first, *others = (
        [json.loads(instance.sink.last_row[column]) for column in ("old_data", "data")]
        for name, instance in instances.items()
        if name != EMPTY
    )
    if any(other != first for other in others):
        raise RuntimeError("The exporters wrote different documents")

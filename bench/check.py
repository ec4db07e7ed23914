"""`unthread check` against a plain Python evaluator, and its growth with the trace's length."""

import random
import sys
from collections.abc import Iterator
from pathlib import Path

from measure import ROOT, UNTHREAD, WORK, Figure, Usage, side_by_side, timed

FILES = ROOT / "bench" / "check_files"
FORMULA = "AH(a -> EP(b & c))"
# Only the last event brings `end`, so the witness is nearly the whole trace.
LATE_FORMULA = "EP(end & EP(b & c))"


def generate(processes: int, events: int) -> Path:
    path = WORK / f"trace-{processes}-{events}.json"
    command = [sys.executable, str(FILES / "generate.py"), str(processes), str(events), "1"]
    path.write_bytes(timed(command).stdout)
    return path


def shuffled_with_end(trace: Path) -> Path:
    head, *lines, tail = trace.read_text().splitlines()
    events = [line.rstrip(",") for line in lines]
    name, participants, _, clock = events[-1].split(", [")
    events[-1] = f'{name}, [{participants}, ["end"], [{clock}'
    random.Random(1).shuffle(events)
    path = trace.with_suffix(".shuffled.json")
    path.write_text(head + ",\n".join(events) + tail)
    return path


def check(trace: Path, formula: str = FORMULA) -> Usage:
    return timed([UNTHREAD, "check", "--json", "-t", trace, "--formula", formula], statuses=(0, 1))


def against_python() -> Figure:
    trace = generate(4, 20_000)
    ours = check(trace).json()

    def python() -> float:
        usage = timed([sys.executable, FILES / "evaluate.py", trace, FORMULA])
        if usage.json() != {"verdict": ours["verdict"], "cuts": ours["cuts"]}:
            raise RuntimeError(f"the evaluators disagree: {usage.json()} and {ours}")
        return usage.cpu_seconds

    seconds, peer_seconds = side_by_side(lambda: check(trace).cpu_seconds, python)
    name = f"check, 4 processes, 20,000 events, {ours['cuts']:,} cuts"
    rate, peer_rate = ours["cuts"] / seconds, ours["cuts"] / peer_seconds
    return Figure(name, rate, "cuts/s", "Python", peer_rate, at_least=50)


def figures() -> Iterator[Figure]:
    yield against_python()

    short, long = generate(3, 100_000), generate(3, 1_000_000)
    short_seconds, long_seconds = side_by_side(
        lambda: check(short).cpu_seconds, lambda: check(long).cpu_seconds, rounds=9
    )
    name = "check, 3 processes, a million events"
    yield Figure(name, long_seconds, "s", "100,000 events", short_seconds, at_most=12)
    yield Figure(f"{name}, memory", check(long).peak_megabytes, "MB", at_most=200)

    usage = check(shuffled_with_end(long), LATE_FORMULA)
    name = f"{name} out of order, witness of {len(usage.json()['witness']['events']):,}"
    yield Figure(name, usage.cpu_seconds, "s")
    yield Figure(f"{name}, memory", usage.peak_megabytes, "MB", at_most=200)

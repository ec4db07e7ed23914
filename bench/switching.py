"""What switching inside an unmodified binary finds, and what it costs."""

import hashlib
import statistics
import sys
from collections.abc import Iterator
from pathlib import Path

from measure import (
    ROOT,
    UNTHREAD,
    Figure,
    Words,
    build,
    pigz_command,
    schedules_a_second,
    side_by_side,
    timed,
)

CASES = ROOT / "c-tests" / "cases"
CAMPAIGNS = 21
MOST_SCHEDULES = 100_000
MOST_SECONDS = 5
# A few schedules more or less are chance.
FEWEST_SCHEDULES = 5


def median_schedules(program: Path, *options: str) -> float:
    """The schedules up to the first failure. A campaign that finds none counts as the most."""

    def campaign(index: int) -> int:
        bits = hashlib.sha256(f"{index}".encode()).hexdigest()
        limits = ["-n", str(MOST_SCHEDULES), "--time", f"{MOST_SECONDS}s", "--no-shrink"]
        search: Words = [UNTHREAD, "fuzz", "-j1", "--json", "--seed", f"5eeded090000{bits[:19]}0"]
        failures = timed([*search, *limits, *options, "--", program], statuses=(0, 1)).json()
        return (
            int(failures["failures"][0]["found_after"]) if failures["failures"] else MOST_SCHEDULES
        )

    return statistics.median(map(campaign, range(CAMPAIGNS)))


def is_memory_level(source: Path) -> bool:
    """By the folder's table, or else by whether the program has atomics."""
    table = source.parent / "cases.tsv"
    rows = [line.split("\t") for line in table.read_text().splitlines()] if table.exists() else []
    levels = [row[3] for row in rows if row[0] == source.name]
    return levels == ["memory"] if levels else "<stdatomic.h>" in source.read_text()


def bugs() -> Iterator[Figure]:
    sources = [*(CASES / "bugs").glob("*.c*"), *(CASES / "hard").glob("*.c*")]
    sources += [
        CASES / "unmodified" / f"{name}.c" for name in ("hazard_no_recheck", "ring_index_past_end")
    ]
    for source in sorted(sources):
        flags = ["-std=c++20"] if source.suffix == ".cpp" else []
        plain = build(source, *flags)
        if is_memory_level(source):
            peer, factor = "unthread cc --no-races", 4
            schedules = median_schedules(build(source, *flags, instrumented=True), "--no-races")
        else:
            peer, factor = "--switch calls", 2
            schedules = median_schedules(plain, "--switch", "calls")
        floor = max(schedules, FEWEST_SCHEDULES)
        yield Figure(source.stem, median_schedules(plain), "schedules", peer, floor, at_most=factor)


def rates() -> Iterator[Figure]:
    counter = build("examples/counter.c", "-DNDEBUG")
    mixed, calls = side_by_side(
        lambda: schedules_a_second([counter], "--time", "2s"),
        lambda: schedules_a_second([counter], "--time", "2s", "--switch", "calls"),
    )
    yield Figure("counter", mixed, "schedules/s", "--switch calls", calls, at_least=0.8)


def real_programs() -> Iterator[Figure]:
    pigz = pigz_command()
    default, accesses, native = side_by_side(
        lambda: timed([UNTHREAD, "run", "--", *pigz]).cpu_seconds,
        lambda: timed([UNTHREAD, "run", "--switch", "accesses", "--", *pigz]).cpu_seconds,
        lambda: timed(pigz).cpu_seconds,
        rounds=5,
    )
    yield Figure("pigz -p4", default, "CPU s", "native", native, at_most=1.25)
    yield Figure("pigz -p4, --switch accesses", accesses, "CPU s", "native", native, at_most=6)
    yield Figure("added to starting python3", added_to_python("pass"), "ms", at_most=50)
    # Code is patched once there is a second thread.
    threaded = added_to_python("import threading; threading.Thread().start()")
    yield Figure("added to starting python3 and a thread", threaded, "ms")


def added_to_python(script: str) -> float:
    python: Words = [sys.executable, "-c", script]
    ours, native = side_by_side(
        lambda: timed([UNTHREAD, "run", "--", *python]).cpu_seconds,
        lambda: timed(python).cpu_seconds,
        rounds=9,
    )
    return (ours - native) * 1e3


def figures() -> Iterator[Figure]:
    yield from bugs()
    yield from rates()
    yield from real_programs()

"""Schedules and time to the first failure, for every strategy on every hard bug."""

import hashlib
import math
import statistics
from collections.abc import Iterator
from pathlib import Path

from measure import ROOT, UNTHREAD, Figure, Words, build, number, timed

HARD = ROOT / "c-tests" / "cases" / "hard"
SINGLE = ("random", "pct", "pos", "surw", "reads-from")
CAMPAIGNS = 20
MOST_SCHEDULES = 30_000
MOST_SECONDS = 1
# A run of this bug takes as long as thousands of any other.
PATIENCE = {"million_steps": 10}
TARGETS = {"torn_pair": 25, "half_registered": 100, "late_window": 2_000}


def campaign(program: Path, strategy: str, index: int) -> tuple[float, float]:
    """The schedules and seconds that one campaign took; both are infinite if it found nothing."""
    bits = hashlib.sha256(f"{program.name} {index}".encode()).hexdigest()
    # The seed is the first schedule too, so it is the same kind for every strategy: a uniform walk.
    options = ["--strategy", strategy, "--seed", f"5eeded010000{bits[:20]}", "--no-shrink"]
    seconds = PATIENCE.get(program.name.partition("-")[0], MOST_SECONDS)
    limits = ["-n", str(MOST_SCHEDULES), "--time", f"{seconds}s"]
    command: Words = [UNTHREAD, "fuzz", "-j1", "--json", *options, *limits, "--", program]
    result = timed(command, statuses=(0, 1)).json()
    if not result["failures"]:
        return math.inf, math.inf
    return result["failures"][0]["found_after"], result["seconds"]


def medians(program: Path, strategy: str) -> tuple[float, float]:
    results: list[tuple[float, float]] = []
    for index in range(CAMPAIGNS):
        results.append(campaign(program, strategy, index))
        misses = sum(schedules == math.inf for schedules, _ in results)
        if misses >= CAMPAIGNS / 2 or misses == len(results) == 3:
            return math.inf, math.inf
    schedules, seconds = zip(*results, strict=True)
    return statistics.median(schedules), statistics.median(seconds)


def cell(schedules: float, seconds: float) -> str:
    return "-" if schedules == math.inf else f"{number(schedules)} ({seconds * 1000:.0f} ms)"


def figures() -> Iterator[Figure]:
    print(f"Medians of {CAMPAIGNS} campaigns; - is none in {MOST_SCHEDULES:,} or in time.")
    print(f"{'':20}" + "".join(f"{name:>18}" for name in (*SINGLE, "auto")))
    verdicts = []
    for source in sorted([*HARD.glob("*.c"), *HARD.glob("*.cpp")]):
        flags = ["-std=c++20"] if source.suffix == ".cpp" else []
        program = build(source, *flags, instrumented="<stdatomic.h>" in source.read_text())
        row = {strategy: medians(program, strategy) for strategy in (*SINGLE, "auto")}
        print(f"{source.stem:20}" + "".join(f"{cell(*it):>18}" for it in row.values()), flush=True)
        best = min(SINGLE, key=lambda strategy: row[strategy][0])
        name, auto = f"auto on {source.stem}", row["auto"][0]
        peer = min(row[best][0], MOST_SCHEDULES)
        verdicts.append(Figure(name, auto, "schedules", best, peer, at_most=4))
        if source.stem in TARGETS:
            verdicts.append(Figure(name, auto, "schedules", at_most=TARGETS[source.stem]))
    yield from verdicts

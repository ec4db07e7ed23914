"""The cost of a schedule, of a step and of a thread, and of running a real program."""

import random
from collections.abc import Iterator
from pathlib import Path

from measure import (
    UNTHREAD,
    Figure,
    Words,
    build,
    pigz_command,
    schedules_a_second,
    shuttle,
    shuttle_counter,
    side_by_side,
    timed,
)

# A seed picks the strategy too, so a fair figure is a mean over many.
SEEDS = [f"{random.Random(number).getrandbits(128):032x}" for number in range(12)]


def controlled(seed: str, *command: str | Path) -> Words:
    return [UNTHREAD, "run", "--seed", seed, "--", *command]


def schedules() -> Iterator[Figure]:
    # Without its assertion, so that the search goes on. Shuttle's version has none either.
    counter = build("examples/counter.c", "-DNDEBUG")
    exec_loop = build("bench/programs/exec_loop.c")
    ours, peer, native = side_by_side(
        lambda: schedules_a_second([counter], "--time", "2s", "--switch", "calls"),
        shuttle_counter,
        lambda: 1000 / timed([exec_loop, "1000", counter]).cpu_seconds,
    )
    yield Figure("counter", ours, "schedules/s", "Shuttle", peer, at_least=4)
    yield Figure("counter", ours, "schedules/s", "glibc exec loop", native, at_least=250)
    for runner in ("fork", "exec"):
        rate = schedules_a_second([counter], "--time", "1s", "--runner", runner)
        yield Figure(f"counter, {runner} runner", rate, "schedules/s", "glibc exec loop", native)

    def by_the_clock(workers: int) -> float:
        search: Words = [UNTHREAD, "fuzz", f"-j{workers}", "--time", "2s", "--json", counter]
        usage = timed(search, cores=workers)
        return int(usage.json()["schedules"]) / usage.seconds

    one, two = side_by_side(lambda: by_the_clock(1), lambda: by_the_clock(2))
    yield Figure("counter, -j2", two, "schedules/s", "-j1", one, at_least=1.7)


def threads() -> Iterator[Figure]:
    contend = build("bench/programs/contend.c")
    operations = 6_000_000

    def nanoseconds(count: int) -> float:
        def seconds(work: int) -> float:
            commands = (controlled(seed, contend, str(count), str(work)) for seed in SEEDS)
            return sum(timed(command).cpu_seconds for command in commands) / len(SEEDS)

        # Starting the process and its threads is not the cost of a lock.
        return (seconds(operations) - seconds(0)) / operations * 1e9

    two, thousand, peer = side_by_side(
        lambda: nanoseconds(2),
        lambda: nanoseconds(1000),
        lambda: 1e9 / shuttle("contend", str(operations)),
    )
    yield Figure("lock or unlock, 2 threads", two, "ns", "Shuttle", peer, at_most=1 / 6)
    yield Figure("lock or unlock, 1,000 threads", thousand, "ns", "2 threads", two, at_most=4)
    crowd = timed(controlled(SEEDS[0], contend, "10000", "20000"))
    yield Figure("10,000 live threads", crowd.peak_megabytes, "MB", at_most=300)


def real_program() -> Iterator[Figure]:
    pigz = pigz_command()
    seeds = iter(SEEDS)
    ours, native = side_by_side(
        lambda: timed(controlled(next(seeds), *pigz)).cpu_seconds,
        lambda: timed(pigz).cpu_seconds,
        rounds=5,
    )
    yield Figure("pigz -p4", ours, "CPU s", "native", native, at_most=1.25)


def figures() -> Iterator[Figure]:
    yield from schedules()
    yield from threads()
    yield from real_program()

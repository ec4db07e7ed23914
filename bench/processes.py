"""What the scheduler of processes costs, beside native runs on one core."""

from collections.abc import Iterator

from measure import UNTHREAD, Figure, build, schedules_a_second, side_by_side, timed

NATIVE_RUNS = 500
ROUNDS = 100_000
SEEDS = 4


def figures() -> Iterator[Figure]:
    program = build("bench/programs/processes.c")
    exec_loop = build("bench/programs/exec_loop.c")

    ours, native = side_by_side(
        lambda: 1e6 / schedules_a_second([program], "--time", "2s"),
        lambda: 1e6 * timed([exec_loop, str(NATIVE_RUNS), program]).cpu_seconds / NATIVE_RUNS,
    )
    yield Figure(
        "a parent with two children", ours, "µs a schedule", "a native run", native, at_most=2
    )

    def passing(seed: int) -> float:
        return timed(
            [UNTHREAD, "run", "--seed", f"{seed:032x}", "--", program, str(ROUNDS)]
        ).cpu_seconds

    ours, native = side_by_side(
        lambda: 1e6 * sum(map(passing, range(SEEDS))) / SEEDS / (2 * ROUNDS),
        lambda: 1e6 * timed([program, str(ROUNDS)]).cpu_seconds / (2 * ROUNDS),
    )
    yield Figure("a byte between processes", ours, "µs", "native", native, at_most=3)

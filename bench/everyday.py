"""What the things that everyday tests do cost a search, as schedules for each native run."""

from collections.abc import Iterator

from measure import Figure, build, schedules_a_second, side_by_side, timed

TARGETS = {
    "plain": 350,
    "fixture": 100,
    "library": 100,
    "heap": 100,
    "pool": 150,
    "pipe": 40,
    "loop": 40,
    "tcp": 15,
    "file": 15,
}
NATIVE_RUNS = 300


def figures() -> Iterator[Figure]:
    everyday = build("bench/programs/everyday.c")
    exec_loop = build("bench/programs/exec_loop.c")

    def figure(work: str, target: int) -> Figure:
        ours, native = side_by_side(
            lambda: schedules_a_second([everyday, work], "--time", "1s"),
            lambda: NATIVE_RUNS / timed([exec_loop, str(NATIVE_RUNS), everyday, work]).cpu_seconds,
        )
        return Figure(work, ours, "schedules/s", "native runs", native, at_least=target)

    for work, target in TARGETS.items():
        yield figure(work, target)

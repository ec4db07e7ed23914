"""The rate of DPOR against that of `fuzz` on the same program, and its counts on large ones."""

from collections.abc import Iterator

from measure import UNTHREAD, Figure, Words, build, schedules_a_second, timed

SOURCE = "c-tests/explore/oracles.c"
# The arguments, whether memory accesses matter, and the number of traces.
PROGRAMS = (
    ("mutex 8", False, 40_320),
    ("indexer 15", False, 4_096),
    ("lastzero 15", True, 147_456),
    ("fib_bench 5", True, 218_243),
)
MOST_SAMPLED = 40_000


def figures() -> Iterator[Figure]:
    plain, instrumented = build(SOURCE), build(SOURCE, instrumented=True)
    for name, is_about_memory, traces in PROGRAMS:
        program: Words = [instrumented if is_about_memory else plain, *name.split()]
        search = timed([UNTHREAD, "explore", "-j1", "--json", "--", *program])
        found = search.json()["schedules"]
        yield Figure(f"Traces of {name}", found, "schedules", "known", traces, 1, 1)
        sampled = str(min(traces, MOST_SAMPLED))
        fuzz = schedules_a_second(program, "--memory-model", "sc", "-n", sampled)
        dpor = found / search.cpu_seconds
        yield Figure(f"DPOR on {name}", dpor, "schedules/s", "fuzz", fuzz, at_least=0.5)

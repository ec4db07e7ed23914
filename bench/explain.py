"""What shrinking a failure of 100,000 steps costs, against the cost of one run of it."""

from collections.abc import Iterator

from measure import UNTHREAD, WORK, Figure, Words, build, timed

RUNS = 200


def shrinking(name: str) -> Iterator[Figure]:
    program = build(f"c-tests/explain/{name}.c")
    fuzz: Words = [UNTHREAD, "fuzz", "-j1", "--json", "--seed", "1" * 32, "--strategy", "random"]
    found = timed([*fuzz, "--no-shrink", "--", program], statuses=(1,)).json()["failures"][0]
    if found["steps"] < 100_000:
        raise RuntimeError(f"the failure of {name} has only {found['steps']} steps")

    # The cheapest run there is: in a search, with no log and no new process.
    passing = build(f"c-tests/explain/{name}.c", "-DNDEBUG", "-Wno-unused-but-set-variable")
    search = timed([*fuzz, "-n", str(RUNS), "--", passing])
    run_seconds = search.cpu_seconds / search.json()["schedules"]

    output = WORK / f"{name}.schedule"
    options: Words = ["--schedule", found["schedule"], "-o", output, "--json"]
    shrink = timed([UNTHREAD, "shrink", *options, "--", program])
    yield Figure(
        f"shrinking and explaining {name}",
        shrink.cpu_seconds * 1e3,
        "ms",
        peer="one run",
        peer_value=run_seconds * 1e3,
        at_most=2000,
    )
    left = shrink.json()["preemptions"]
    yield Figure(f"of its {found['preemptions']:,} preemptions, left", left, "", at_most=3)


def figures() -> Iterator[Figure]:
    for name in ("long_count", "long_queue"):
        yield from shrinking(name)

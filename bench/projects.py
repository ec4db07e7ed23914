"""Searches of other projects' threaded tests, as schedules for each native run of the same test.

The tests are those that `make test-suites` builds. None resolves a name or addresses a host.
"""

import itertools
import json
import os
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from measure import ROOT, UNTHREAD, Figure, Words, build, number, timed

BUILT = Path(os.environ.get("SUITES", ROOT / "target" / "suites")).resolve()
SEARCH_TIME = "1s"
NATIVE_SECONDS = 0.2
# The samples are every so many threaded tests of crossbeam-channel, and tests of leveldb, by name.
CROSSBEAM_STRIDE = 6
LEVELDB_STRIDE = 4

Tests = Mapping[str, Words]


def run(command: Words, statuses: Sequence[int] = (0,)) -> tuple[bytes, float]:
    """The output and the processor time of a command, in a new folder and never as root."""
    user = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        # db_test would run its benchmarks before every test.
        env = {"TMPDIR": folder, "TEST_TMPDIR": folder, "BENCHMARK_FILTER": "none"}
        limited: Words = ["timeout", "300", *(user if os.geteuid() == 0 else []), *command]
        usage = timed(limited, statuses=statuses, env=env, cwd=Path(folder))
    return usage.stdout, usage.cpu_seconds


def starts_threads(name: str) -> bool:
    """Whether a test of crossbeam-channel does, by its source. The harness has a thread in any case."""
    target, path = name.split("/")
    source = (BUILT / f"crossbeam-channel/tests/{target}.rs").read_text()
    *modules, function = path.split("::")
    for module in modules:
        source = source[source.index(f"mod {module} {{") :]
    body = re.search(rf"^( *)fn {function}\(.*?^\1}}", source, re.DOTALL | re.MULTILINE)
    return body is not None and re.search(r"spawn\(|go!\(", body[0]) is not None


def crossbeam_tests() -> Tests:
    artifacts = map(json.loads, (BUILT / "crossbeam-channel/built").read_text().splitlines())
    tests: dict[str, Words] = {}
    for artifact in artifacts:
        if artifact.get("target", {}).get("kind") == ["test"]:
            program = artifact["executable"]
            for line in run([program, "--list"])[0].decode().splitlines():
                if (name := line.removesuffix(": test")) != line:
                    command = [program, name, "--exact", "--test-threads=1", "--nocapture"]
                    tests[f"{artifact['target']['name']}/{name}"] = command
    sample = sorted(filter(starts_threads, tests))[::CROSSBEAM_STRIDE]
    return {name: tests[name] for name in sample}


def leveldb_tests() -> Tests:
    program = BUILT / "leveldb/db/db_test"
    listing = run([program, "--gtest_list_tests", "--gtest_filter=DBTest.*"])[0].decode()
    names = sorted(line.strip() for line in listing.splitlines() if line.startswith(" "))
    return {name: [program, f"--gtest_filter=DBTest.{name}"] for name in names[::LEVELDB_STRIDE]}


def search_rate(test: Words, switch: str) -> float | None:
    """Schedules a second, or None for a test with one thread."""
    limits = ["--time", SEARCH_TIME, "--timeout", "10s", "--keep-going", "--no-shrink"]
    search: Words = [UNTHREAD, "fuzz", "-j1", "--json", *limits, "--switch", switch, "--", *test]
    stdout, seconds = run(search, statuses=(0, 1))
    result = json.loads(stdout)
    if any("never had two threads" in warning for warning in result["warnings"]):
        return None
    return int(result["schedules"]) / seconds


def native_rate(test: Words, exec_loop: Path) -> float:
    """Runs a second. The cost of the commands around the loop is taken off."""
    start = time.monotonic()
    runs, seconds = 1, run([exec_loop, "1", *test])[1]
    if (more := int(NATIVE_SECONDS / (time.monotonic() - start))) > 1:
        runs, seconds = more, run([exec_loop, str(more), *test])[1]
    return runs / (seconds - run([exec_loop, "0", *test])[1])


def medians(project: str, tests: Tests, targets: Mapping[str, int]) -> Iterator[Figure]:
    """`targets` is by the value of `--switch`."""
    exec_loop = build("bench/programs/exec_loop.c")
    rows = []
    for name, test in tests.items():
        searches = (search_rate(test, switch) for switch in targets)
        if rates := list(itertools.takewhile(lambda rate: rate is not None, searches)):
            native = native_rate(test, exec_loop)
            rows.append([(rate or 0) / native for rate in rates])
            print(f"{name:50}" + "".join(f"{number(ratio):>10}" for ratio in rows[-1]), flush=True)
    for (switch, target), ratios in zip(targets.items(), zip(*rows, strict=True), strict=True):
        name = f"{project}, --switch {switch}, median of {len(ratios)} threaded tests"
        yield Figure(name, statistics.median(ratios), "times native", at_least=target)


def figures() -> Iterator[Figure]:
    needed = [BUILT / "crossbeam-channel/built", BUILT / "leveldb/db/db_test"]
    if not all(path.exists() for path in needed):
        subprocess.run(["make", "-C", ROOT / "suites", f"SUITES={BUILT}", *needed], check=True)
    yield from medians("crossbeam-channel", crossbeam_tests(), {"calls": 10, "auto": 5})
    yield from medians("leveldb", leveldb_tests(), {"calls": 2})

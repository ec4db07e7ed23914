"""What `unthread test` itself costs on a large suite, and how that grows with the suite."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from measure import UNTHREAD, WORK, Figure, Words, build, timed

BUDGET = 60


def driver_seconds(command: Words, tests: int) -> float:
    """The processor time of the command's own process, without that of the tests that it runs."""
    with tempfile.TemporaryFile() as stdout:
        environment = {**os.environ, "TESTS": str(tests)}
        with subprocess.Popen(
            command, stdout=stdout, stderr=subprocess.DEVNULL, env=environment, cwd=WORK
        ) as driver:
            os.waitid(os.P_PID, driver.pid, os.WEXITED | os.WNOWAIT)
            fields = Path(f"/proc/{driver.pid}/stat").read_text().rsplit(")", 1)[1].split()
        stdout.seek(0)
        results = [test["result"] for test in json.load(stdout)["tests"]]
    if results.count("passed") + results.count("single-threaded") != tests:
        raise RuntimeError(f"not every test ran and passed: {set(results)}")
    user, system = fields[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def figures() -> Iterator[Figure]:
    glib = subprocess.check_output(["pkg-config", "--cflags", "--libs", "glib-2.0"], text=True)
    test: Words = [UNTHREAD, "test", build("bench/programs/many_tests.c", *glib.split())]

    own = driver_seconds([*test, "--json", "-j1", "--time", f"{BUDGET}s"], 1_000)
    yield Figure("the driver's time on 1,000 tests", own, "s", "budget", BUDGET, at_most=0.05)

    def per_test(tests: int, *options: str) -> float:
        return timed([*test, *options], env={"TESTS": str(tests)}).cpu_seconds / tests * 1e6

    for what, options in (("listing", ["--list"]), ("one run", ["-n", "1", "--time", "1h"])):
        small, large = (per_test(tests, *options) for tests in (1_000, 10_000))
        yield Figure(f"{what} of each of 10,000 tests", large, "µs", "of 1,000", small, at_most=1.5)

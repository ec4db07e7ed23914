"""What schedule coverage gains AFL++ and libFuzzer on a deep bug."""

import re
import shutil
import statistics
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

from measure import ROOT, WORK, Figure, Words

SOURCE = ROOT / "c-tests" / "fuzzers" / "alternation.c"
MOST_RUNS = 80_000
AFL_SWITCHES = (
    "NO_UI",
    "SKIP_CPUFREQ",
    "NO_AFFINITY",
    "I_DONT_CARE_ABOUT_MISSING_CRASHES",
    "BENCH_UNTIL_CRASH",
)


def link(compiler: str, *flags: str) -> Path:
    program = WORK / f"alternation-{compiler}"
    library = ROOT / "bin"
    linking = [f"-L{library}", f"-Wl,-rpath,{library},--no-as-needed", "-lunthread"]
    command: Words = [compiler, "-O1", "-DCHORES", "-I", ROOT / "include", *flags, SOURCE]
    subprocess.run([*command, "-o", program, *linking], check=True, capture_output=True)
    return program


def fresh_directory() -> Path:
    """A directory whose corpus, `in`, is one run without preemption."""
    directory = WORK / "fuzzer"
    shutil.rmtree(directory, ignore_errors=True)
    (directory / "in").mkdir(parents=True)
    (directory / "in" / "zeros").write_bytes(bytes(128))
    return directory


def libfuzzer_runs(program: Path, coverage: str, seed: int) -> int:
    options = [f"-seed={seed}", f"-runs={MOST_RUNS}", "-max_len=128", "-print_final_stats=1"]
    command: Words = ["env", f"UNTHREAD_COVERAGE={coverage}", program, *options, "in"]
    done = subprocess.run(command, cwd=fresh_directory(), capture_output=True, check=False)
    return int(re.findall(rb"number_of_executed_units: (\d+)", done.stderr)[0])


def afl_runs(program: Path, coverage: str, seed: int) -> int:
    directory = fresh_directory()
    variables = [f"UNTHREAD_COVERAGE={coverage}", "UNTHREAD_FILE=schedule"]
    variables += [f"AFL_{switch}=1" for switch in AFL_SWITCHES]
    options = ["-i", "in", "-o", "out", "-f", "schedule", "-s", str(seed), "-E", str(MOST_RUNS)]
    command: Words = ["env", *variables, "afl-fuzz", *options, "--", program]
    subprocess.run(command, cwd=directory, check=True, capture_output=True)
    crashes = (directory / "out" / "default" / "crashes").glob("id:*")
    found = [int(re.findall(r"execs:(\d+)", crash.name)[0]) for crash in crashes]
    return min(found, default=MOST_RUNS)


def gain(name: str, runs: Callable[[Path, str, int], int], program: Path, campaigns: int) -> Figure:
    covered, blind = (
        statistics.median(runs(program, coverage, seed) for seed in range(1, campaigns + 1))
        for coverage in ("true", "false")
    )
    peer = "without it, stopped at" if blind >= MOST_RUNS else "without it"
    return Figure(f"{name} with schedule coverage", covered, "runs", peer, blind, at_most=0.5)


def figures() -> Iterator[Figure]:
    yield gain("libFuzzer", libfuzzer_runs, link("clang", "-fsanitize=fuzzer"), 11)
    yield gain("AFL++", afl_runs, link("afl-clang-fast", "-DWITH_MAIN", "-DPERSISTENT"), 3)

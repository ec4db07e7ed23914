"""What the benchmarks share: building programs, timing commands and printing figures."""

import json
import os
import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
UNTHREAD = ROOT / "bin" / "unthread"
WORK = ROOT / "target" / "bench"

Words = Sequence[str | Path]


@dataclass(frozen=True)
class Figure:
    """One measurement. A target bounds its ratio to the peer, or the value if there is no peer."""

    name: str
    value: float
    unit: str
    peer: str = ""
    peer_value: float | None = None
    at_least: float | None = None
    at_most: float | None = None

    @property
    def judged(self) -> float:
        return self.value if self.peer_value is None else self.value / self.peer_value

    @property
    def met(self) -> bool:
        too_low = self.at_least is not None and self.judged < self.at_least
        too_high = self.at_most is not None and self.judged > self.at_most
        return not (too_low or too_high)

    def __str__(self) -> str:
        parts = [f"{self.name}: {number(self.value)} {self.unit}"]
        if self.peer_value is not None:
            parts += [f"{self.peer} {number(self.peer_value)}", f"ratio {number(self.judged)}"]
        for words, bound in (("at least", self.at_least), ("at most", self.at_most)):
            if bound is not None:
                parts.append(f"target {words} {number(bound)}: {'met' if self.met else 'MISSED'}")
        return " | ".join(parts)


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


@dataclass(frozen=True)
class Usage:
    """What a command cost, with the descendants that it waited for."""

    seconds: float
    cpu_seconds: float
    peak_megabytes: float
    status: int
    stdout: bytes

    def json(self) -> Any:
        return json.loads(self.stdout)


def timed(
    command: Words,
    *,
    cores: int = 1,
    statuses: Sequence[int] = (0,),
    env: Mapping[str, str] | None = None,
    cwd: Path = WORK,
) -> Usage:
    """Runs a command on so many cores. A status that is not in `statuses` is an error."""
    allowed = ",".join(map(str, sorted(os.sched_getaffinity(0))[-cores:]))
    with (
        tempfile.TemporaryFile() as stdout,
        tempfile.TemporaryFile() as stderr,
        tempfile.NamedTemporaryFile("r") as peak,
    ):
        # GNU time takes the peak: a direct child's would start from this interpreter's size.
        wrapper = ["taskset", "-c", allowed, "time", "--quiet", "-f", "%M", "-o", peak.name]
        start = time.perf_counter()
        child = subprocess.Popen(
            [*wrapper, *command],
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            env={**os.environ, **(env or {})},
            cwd=cwd,
        )
        _, wait_status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        child.returncode = status = os.waitstatus_to_exitcode(wait_status)
        stdout.seek(0)
        stderr.seek(0)
        if status not in statuses:
            message = stderr.read().decode(errors="replace")
            raise RuntimeError(f"{' '.join(map(str, command))} gave status {status}\n{message}")
        cpu_seconds = usage.ru_utime + usage.ru_stime
        return Usage(seconds, cpu_seconds, int(peak.read()) * 1024 / 1e6, status, stdout.read())


def side_by_side(*measurements: Callable[[], float], rounds: int = 3) -> list[float]:
    """The median of each measurement. They take turns, so that a busy spell hits all alike."""
    table = [[measure() for measure in measurements] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*table, strict=True)]


def build(source: str | Path, *flags: str, instrumented: bool = False) -> Path:
    """Compiles a C or C++ file, named from the top of the repository, with `-g -O2`."""
    path = ROOT / source
    compiler = "cc" if path.suffix == ".c" else "c++"
    variant = "".join(filter(str.isalnum, "".join(flags)))[:100]
    output = WORK / f"{path.stem}-{'instrumented' if instrumented else 'plain'}{variant}"
    command: Words = [UNTHREAD, compiler] if instrumented else [compiler]
    options: Words = ["-g", "-O2", "-Wall", "-Wextra", "-Werror", "-I", ROOT / "include"]
    subprocess.run([*command, *options, path, "-o", output, "-pthread", *flags], check=True)
    return output


def schedules_a_second(program: Words, *options: str, command: str = "fuzz") -> float:
    """The rate of a search on one core, by CPU time. Give it `-n` or `--time`."""
    search: Words = [UNTHREAD, command, "-j1", "--json", *options, "--", *program]
    usage = timed(search, statuses=(0, 1, 3))
    return int(usage.json()["schedules"]) / usage.cpu_seconds


def pigz_command() -> Words:
    """Writes a text of random words, the same each time, and gives the command that compresses it."""
    chance = random.Random(0)
    words = [chance.randbytes(chance.randint(1, 5)).hex() for _ in range(5000)]
    text = WORK / "words.txt"
    text.write_text(" ".join(chance.choices(words, k=4_000_000)))
    return ["pigz", "-p4", "-c", text]


def shuttle(*arguments: str) -> float:
    """Operations a second of a workload in bench/shuttle, on one core, by CPU time."""
    target = WORK / "shuttle"
    cargo: Words = ["cargo", "build", "--quiet", "--release", "--locked", "--target-dir", target]
    subprocess.run(cargo, cwd=ROOT / "bench" / "shuttle", check=True)
    usage = timed([target / "release" / "shuttle-peer", *arguments])
    return int(usage.stdout) / usage.cpu_seconds


def shuttle_counter() -> float:
    """Shuttle's schedules a second on the counter example."""
    return shuttle("counter", "100000")

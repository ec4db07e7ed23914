"""What instrumentation costs: a lock-free stack beside Shuttle, and real programs beside ThreadSanitizer."""

import random
import subprocess
from collections.abc import Iterator
from pathlib import Path

from measure import (
    ROOT,
    UNTHREAD,
    WORK,
    Figure,
    Words,
    build,
    schedules_a_second,
    shuttle_counter,
    side_by_side,
    timed,
)

SEED = f"{random.Random(0).getrandbits(128):032x}"
SQLITE_SCHEDULES = 30


def debian_source(*package: str) -> Path:
    fetch: Words = [ROOT / "mk" / "debian-source.sh", *package]
    return Path(subprocess.run(fetch, check=True, stdout=subprocess.PIPE, text=True).stdout.strip())


def stack() -> Iterator[Figure]:
    program = build("c-tests/memory/lock_free/stack.c", instrumented=True)
    ours, peer = side_by_side(
        lambda: schedules_a_second([program], "--time", "2s"), shuttle_counter
    )
    yield Figure("lock-free stack", ours, "schedules/s", "Shuttle's counter", peer, at_least=1)


def compare_pigz(name: str, size: int, *options: str) -> Iterator[Figure]:
    words = [f"{number:x}" for number in range(5000)]
    text = WORK / "pigz-input"
    text.write_text(" ".join(random.Random(0).choices(words, k=size // 4)))
    arguments: Words = [*options, "-p4", "-c", text]
    ours = timed([UNTHREAD, "run", "--seed", SEED, "--", WORK / "pigz-unthread", *arguments])
    peer = timed([WORK / "pigz-tsan", *arguments])
    if ours.stdout != peer.stdout:
        raise RuntimeError(f"{name} gave other bytes under Unthread")
    yield Figure(name, ours.cpu_seconds, "s of CPU", "ThreadSanitizer", peer.cpu_seconds, at_most=2)
    yield Figure(name, ours.peak_megabytes, "MB", "ThreadSanitizer", peer.peak_megabytes, at_most=1)


def pigz() -> Iterator[Figure]:
    source = debian_source("pigz", "trixie")
    files = [*source.glob("*.c"), *source.glob("zopfli/src/zopfli/*.c")]
    compilers: dict[str, Words] = {
        "unthread": [UNTHREAD, "cc"],
        "tsan": ["cc", "-fsanitize=thread"],
    }
    for name, compiler in compilers.items():
        output = WORK / f"pigz-{name}"
        subprocess.run(
            [*compiler, "-g", "-O2", "-w", *files, "-o", output, "-lz", "-lm"], check=True
        )
    yield from compare_pigz("instrumented pigz", 30_000_000)
    # The usual levels spend their time in zlib, which is not instrumented. This one does not.
    yield from compare_pigz("instrumented pigz -11", 140_000, "-11", "-I2", "-b32")


def sqlite() -> Iterator[Figure]:
    """A report is an error here, since the search then exits with 1."""
    directory = WORK / "sqlite"
    directory.mkdir(exist_ok=True)
    steps: list[Words] = [
        [debian_source("sqlite3") / "configure", "--disable-tcl"],
        ["make", "sqlite3.c"],
        [UNTHREAD, "cc", "-g", "-O0", "-w", "-c", "sqlite3.c"],
    ]
    if not (directory / "sqlite3.o").exists():
        for step in steps:
            subprocess.run(step, cwd=directory, check=True, capture_output=True)
    flags = [f"-I{directory}", str(directory / "sqlite3.o"), "-lm"]
    program = build("c-tests/memory/sqlite.c", *flags, instrumented=True)
    usage = timed(
        [UNTHREAD, "fuzz", "-j1", "-n", str(SQLITE_SCHEDULES), "--", program], cwd=directory
    )
    yield Figure(
        "instrumented SQLite, with no report", SQLITE_SCHEDULES / usage.cpu_seconds, "schedules/s"
    )


def figures() -> Iterator[Figure]:
    yield from stack()
    yield from pigz()
    yield from sqlite()

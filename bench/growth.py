"""Whether a worker's memory and private files grow over a million schedules of a test that cleans nothing up."""

import contextlib
import json
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from measure import UNTHREAD, WORK, Figure, Words, build

SCHEDULES = 1_000_000


def worker_of(driver: int, program: Path) -> Path:
    """Its folder in /proc."""
    for children in Path(f"/proc/{driver}/task").glob("*/children"):
        for child in children.read_text().split():
            if Path(f"/proc/{child}/exe").readlink() == program:
                return Path(f"/proc/{child}")
    raise ProcessLookupError


def kilobytes(worker: Path) -> tuple[int, int]:
    """Its resident memory, and its private folder. An empty file counts as a block."""
    resident = int((worker / "statm").read_text().split()[1]) * 4
    maps = (worker / "maps").read_text().splitlines()
    (state,) = (Path(line.split()[-1]) for line in maps if line.endswith("/state"))
    return resident, sum(max(path.lstat().st_blocks // 2, 4) for path in state.parent.rglob("*"))


def figures() -> Iterator[Figure]:
    program = build("bench/programs/careless.c")
    command: Words = [UNTHREAD, "fuzz", "-j1", "--json", "-n", str(SCHEDULES), program]
    samples = []
    with subprocess.Popen(command, cwd=WORK, stdout=subprocess.PIPE) as driver:
        while driver.poll() is None:
            time.sleep(0.1)
            # The worker may be starting or ending, or removing a file.
            with contextlib.suppress(OSError, ValueError):
                samples.append(kilobytes(worker_of(driver.pid, program)))
        result = json.loads(driver.communicate()[0])
    if (result["schedules"], result["runner"], result["warnings"]) != (SCHEDULES, "snapshot", []):
        raise RuntimeError(f"one worker did not make every run: {result}")
    fifth = len(samples) // 5
    for index, name in enumerate(["a worker's memory", "its private files"]):
        early, late = (
            max(it[index] for it in part) for part in (samples[:fifth], samples[-fifth:])
        )
        yield Figure(f"{name}, last fifth", late, "KiB", "first fifth", early, at_most=1.05)

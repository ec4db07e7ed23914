"""The search of a state graph against SPIN, its use of two cores, its memory and its growth."""

import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from measure import ROOT, UNTHREAD, WORK, Figure, Usage, Words, build, side_by_side, timed

# Each model in bench/programs, with the moduli that give about one million states, and ten.
MODELS = {"registers": (19, 33), "monitor": (7, 13)}


def command(program: Path, workers: int) -> Words:
    options = ["--json", "--reduction", "none", "--no-spurious", f"-j{workers}"]
    return [UNTHREAD, "explore", *options, "--", program]


def explore(program: Path, workers: int) -> Usage:
    usage = timed(command(program, workers), cores=workers)
    if not usage.json()["complete"]:
        raise RuntimeError(f"the search of {program} did not finish")
    return usage


def resident_bytes(pid: int) -> int:
    """The memory of a process and its descendants. A page that several share counts once."""
    total = 0
    with suppress(OSError):
        rollup = re.search(
            r"^Pss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.MULTILINE
        )
        total += int(rollup[1]) * 1024 if rollup else 0
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(resident_bytes(int(child)) for child in children.read_text().split())
    return total


def peak_bytes(program: Path) -> int:
    """The most that the driver and two workers hold together, sampled every 20 ms."""
    peak = 0
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command(program, 2), stdout=quiet, stderr=quiet, cwd=WORK) as search:
        while search.poll() is None:
            peak = max(peak, resident_bytes(search.pid))
            time.sleep(0.02)
    if search.returncode != 0:
        raise RuntimeError(f"the search of {program} gave status {search.returncode}")
    return peak


def spin(model: str, modulus: int, states: int) -> float:
    """Seconds to generate, compile and run the verifier. It searches depth first, which is SPIN's default."""
    directory = WORK / "spin"
    directory.mkdir(exist_ok=True)
    source = ROOT / "bench" / "programs" / f"{model}.pml"
    generated = timed(["spin", f"-DMODULUS={modulus}", "-a", source], cwd=directory)
    compiler = ["cc", "-O2", "-DSAFETY", "-DNOREDUCE", "-w", "pan.c", "-o", "pan"]
    compiled = timed(compiler, cwd=directory)
    checked = timed([directory / "pan", "-m2000000"], cwd=directory)
    report = checked.stdout.decode()
    # The counts differ a little, since a thread's start and creation are not the same steps in C.
    stored = re.search(r"(\d+) states, stored", report)
    if "errors: 0" not in report or not stored or abs(int(stored[1]) / states - 1) > 0.02:
        raise RuntimeError(f"SPIN did not check the same {states} states:\n{report}")
    return generated.seconds + compiled.seconds + checked.seconds


def figures_of(model: str, moduli: tuple[int, int]) -> Iterator[Figure]:
    small, large = (build(f"bench/programs/{model}.c", f"-DMODULUS={m}") for m in moduli)
    states = explore(small, 2).json()["states"]
    one, two, peer = side_by_side(
        lambda: explore(small, 1).seconds,
        lambda: explore(small, 2).seconds,
        lambda: spin(model, moduli[0], states),
    )
    name = f"explore {model}, {states:,} states"
    yield Figure(f"{name}, two workers", two, "s", "SPIN", peer, at_most=1)
    yield Figure(f"{name}, one worker", one, "s", "SPIN", peer, at_most=1.5)
    yield Figure(f"{name}, one worker", one, "s", "two workers", two, at_least=1.7)
    yield Figure(f"{name}, memory", peak_bytes(small) / states, "bytes a state", at_most=100)

    usage = explore(large, 2)
    more_states = usage.json()["states"]
    name = f"explore {model}, {more_states:,} states, scaled to ten times the states"
    scaled = usage.seconds * 10 * states / more_states
    yield Figure(name, scaled, "s", f"{states:,} states", two, at_most=12)


def figures() -> Iterator[Figure]:
    for model, moduli in MODELS.items():
        yield from figures_of(model, moduli)

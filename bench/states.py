"""The search of a state graph against SPIN, and its growth with the number of states."""

import re
from collections.abc import Iterator
from pathlib import Path

from measure import ROOT, UNTHREAD, WORK, Figure, Usage, build, side_by_side, timed

# These give about one million states, and ten.
SMALL, LARGE = 19, 33


def explore(program: Path) -> Usage:
    usage = timed([UNTHREAD, "explore", "--json", "--", program])
    if not usage.json()["complete"]:
        raise RuntimeError(f"the search of {program} did not finish")
    return usage


def spin(modulus: int, states: int) -> float:
    """Seconds to generate, compile and run the verifier. It searches depth first, which is SPIN's default."""
    directory = WORK / "spin"
    directory.mkdir(exist_ok=True)
    model = ROOT / "bench" / "programs" / "registers.pml"
    generated = timed(["spin", f"-DMODULUS={modulus}", "-a", model], cwd=directory)
    compiled = timed(["cc", "-O2", "-DSAFETY", "-w", "pan.c", "-o", "pan"], cwd=directory)
    checked = timed([directory / "pan", "-m2000000"], cwd=directory)
    report = checked.stdout.decode()
    # The counts differ a little, since a thread's start is a step in C and none in Promela.
    stored = re.search(r"(\d+) states, stored", report)
    if "errors: 0" not in report or not stored or abs(int(stored[1]) / states - 1) > 0.02:
        raise RuntimeError(f"SPIN did not check the same {states} states:\n{report}")
    return generated.cpu_seconds + compiled.cpu_seconds + checked.cpu_seconds


def figures() -> Iterator[Figure]:
    small, large = (build("bench/programs/registers.c", f"-DMODULUS={m}") for m in (SMALL, LARGE))
    first = explore(small)
    states = first.json()["states"]
    seconds, peer_seconds = side_by_side(
        lambda: explore(small).cpu_seconds, lambda: spin(SMALL, states)
    )
    name = f"explore, {states:,} states"
    yield Figure(name, seconds, "s", "SPIN", peer_seconds, at_most=1)
    yield Figure(
        f"{name}, memory", first.peak_megabytes * 1e6 / states, "bytes a state", at_most=200
    )

    usage = explore(large)
    more_states = usage.json()["states"]
    name = f"explore, {more_states:,} states, scaled to ten times the states"
    scaled = usage.cpu_seconds * 10 * states / more_states
    yield Figure(name, scaled, "s", f"{states:,} states", seconds, at_most=13)

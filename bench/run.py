"""Runs the benchmarks named on the command line, or all of them.

A benchmark is a module in this directory with a generator `figures()` that yields
`measure.Figure`s. The status is 1 when a target is missed or a benchmark breaks.
"""

import importlib
import sys
import traceback
from pathlib import Path

import measure


def run(name: str) -> list[str]:
    """Prints one benchmark's figures, and returns the names of those that fell short."""
    print(f"== {name}", flush=True)
    missed = []
    try:
        for figure in importlib.import_module(name).figures():
            print(figure, flush=True)
            if not figure.met:
                missed.append(figure.name)
    except Exception:  # noqa: BLE001 - the other benchmarks still have figures to give
        traceback.print_exc()
        missed.append(f"{name} did not finish")
    return missed


def main(names: list[str]) -> int:
    known = sorted({path.stem for path in Path(__file__).parent.glob("*.py")} - {"run", "measure"})
    if unknown := [name for name in names if name not in known]:
        print(f"no benchmark {', '.join(unknown)}; there are: {', '.join(known)}", file=sys.stderr)
        return 2
    measure.WORK.mkdir(parents=True, exist_ok=True)
    missed = [figure for name in names or known for figure in run(name)]
    print("\nMissed: " + "; ".join(missed) if missed else "\nEvery target was met.")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

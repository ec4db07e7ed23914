"""Writes a random trace in PoET's JSON format to standard output, one event to a line.

`generate.py PROCESSES EVENTS SEED`; equal arguments give equal output.
"""

import json
import random
import sys
from collections.abc import Iterator

# The fewer events two processes share, the wider the lattice of cuts.
SHARED = 0.3
DENSITY = 0.3


def events(processes: int, count: int, rng: random.Random) -> Iterator[str]:
    latest = [[0] * processes for _ in range(processes)]
    for number in range(1, count + 1):
        size = 2 if processes > 1 and rng.random() < SHARED else 1
        if size == 2 and processes > 2:
            # The draw that would choose a third participant; the figures' traces include it.
            rng.random()
        who = sorted(rng.sample(range(processes), size))
        labels = [name for name in "abcd" if rng.random() < DENSITY]
        clock = [max(latest[i][k] for i in who) + (k in who) for k in range(processes)]
        for i in who:
            latest[i] = clock
        yield json.dumps([f"e{number}", [f"P{i + 1}" for i in who], labels, clock])


def main() -> None:
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    processes, count, seed = map(int, sys.argv[1:])
    body = ",\n".join(events(processes, count, random.Random(seed)))
    sys.stdout.write(f'{{"processes": {processes}, "events": [\n{body}\n]}}\n')


if __name__ == "__main__":
    main()

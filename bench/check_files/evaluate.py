"""Brute-force evaluator for past-time CTL over the consistent cuts of a trace.

`evaluate.py TRACE.json PROPERTY` prints the verdict and the number of cuts.
"""

import json
import re
import sys
from typing import Any

Tree = tuple[Any, ...]

UNARY = ("!", "EY", "AY", "EP", "AP", "EH", "AH")
BINARY = ("<->", "->", "|", "&")  # loosest first; all group to the left
NAME = r"[A-Za-z_][A-Za-z0-9_'.]*"


def parse(text: str) -> Tree:
    toks: list[str] = re.findall(rf"<->|->|{NAME}|\S", text)[::-1]

    def take(want: str | None = None) -> str:
        if not toks or (want and toks[-1] != want):
            raise ValueError(f"syntax error in {text!r}")
        return toks.pop()

    def binary(level: int = 0) -> Tree:
        if level == len(BINARY):
            return unary()
        left = binary(level + 1)
        while toks and toks[-1] == BINARY[level]:
            left = (take(), left, binary(level + 1))
        return left

    def unary() -> Tree:
        t = take()
        if t in UNARY:
            return (t, unary())
        if t in ("A", "E"):
            take("(")
            left = binary()
            take("S")
            right = binary()
            take(")")
            return (t + "S", left, right)
        if t == "(":
            inner = binary()
            take(")")
            return inner
        if t in ("TRUE", "FALSE"):
            return (t,)
        if t != "S" and re.fullmatch(NAME, t):
            return ("prop", t)
        raise ValueError(f"unexpected {t!r} in {text!r}")

    tree = binary()
    if toks:
        raise ValueError(f"trailing input in {text!r}")
    return tree


def lattice(trace: dict[str, Any]) -> tuple[list[set[str]], list[list[int]]]:
    """Return (labels, predecessors), indexed by cut: initial cut first, full cut last."""
    n = trace["processes"]
    initial: set[str] = set()
    events = []
    for e in trace["events"]:
        if e[0] == "INIT":
            initial |= set(e[2])
        else:
            events.append(e)
    who = [sorted({int(p[1:]) - 1 for p in e[1]}) for e in events]
    lanes = [[k for k in range(len(events)) if i in who[k]] for i in range(n)]
    for i, lane in enumerate(lanes):
        if all(len(events[k]) > 3 and events[k][3] for k in lane):
            lane.sort(key=lambda k: events[k][3][i])
    labels = [initial]
    preds: list[list[int]] = [[]]
    level = {(0,) * n: 0}
    for _ in events:
        above: dict[tuple[int, ...], int] = {}
        for cut, index in level.items():
            heads = [lanes[i][cut[i]] if cut[i] < len(lanes[i]) else -1 for i in range(n)]
            for k in sorted(set(heads) - {-1}):
                if any(heads[i] != k for i in who[k]):
                    continue
                new = tuple(c + (i in who[k]) for i, c in enumerate(cut))
                if new not in above:
                    above[new] = len(labels)
                    labels.append(
                        {p for i in range(n) if new[i] for p in events[lanes[i][new[i] - 1]][2]}
                    )
                    preds.append([])
                preds[above[new]].append(index)
        level = above
    if len(level) != 1:
        raise ValueError("the events cannot all be ordered")
    return labels, preds


def values(f: Tree, labels: list[set[str]], preds: list[list[int]]) -> list[bool]:
    """Truth value of f in every cut."""
    op = f[0]
    if op == "prop":
        return [f[1] in s for s in labels]
    if op in ("TRUE", "FALSE"):
        return [op == "TRUE"] * len(labels)
    args = [values(g, labels, preds) for g in f[1:]]
    x, y = args[0], args[-1]
    some = any if op[0] == "E" else all
    out: list[bool] = []
    for c, before in enumerate(preds):
        if op == "!":
            v = not x[c]
        elif op in BINARY:
            v = {
                "&": x[c] and y[c],
                "|": x[c] or y[c],
                "->": not x[c] or y[c],
                "<->": x[c] == y[c],
            }[op]
        elif op[1] == "Y":
            v = some(x[d] for d in before)
        elif op[1] == "H":
            v = x[c] and (not before or some(out[d] for d in before))
        else:  # "previously" is "since" with TRUE on the left
            v = y[c] or ((op[1] == "P" or x[c]) and bool(before) and some(out[d] for d in before))
        out.append(v)
    return out


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    with open(sys.argv[1]) as file:
        labels, preds = lattice(json.load(file))
    verdict = values(parse(sys.argv[2]), labels, preds)[-1]
    print(json.dumps({"verdict": verdict, "cuts": len(labels)}))


if __name__ == "__main__":
    main()

"""Searches the threaded tests of other projects with default settings, and looks for false alarms.

The status is 1 when a budget runs out before a test, or when a test fails and expected.tsv does not say why.
None of these tests resolves a name or addresses another host. Under root they run as `nobody`.
"""

import argparse
import json
import os
import pwd
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
GLIB = """1bit-mutex 642026 asyncqueue atomic bitlock cancellable cond mainloop mutex once onceinit private rec-mutex
rwlock slice-concurrent spawn-multithreaded task thread thread-pool threadtests"""
GOOD = {"passed", "single-threaded", "skipped"}
PROCESS_CALLS = ["fork", "vfork", "clone", "clone3", "execve"]
# A first run goes on past the budget, so this is the time that a suite may take beyond its budget.
OVERTIME_SECONDS = 1800


def targets(built: Path) -> dict[str, list[Path]]:
    """What to give `unthread test` for each suite."""
    artifacts = map(json.loads, (built / "crossbeam-channel/built").read_text().splitlines())
    return {
        "glib": [built / "root/usr/libexec/installed-tests/glib" / name for name in GLIB.split()],
        "leveldb": [
            built / "leveldb" / name for name in ["db/db_test", "db/skiplist_test", "util/env_test"]
        ],
        "spdlog": [built / "spdlog/spdlog-utests"],
        "cpython": [built / "cpython"],
        "crossbeam": [
            Path(it["executable"])
            for it in artifacts
            if it.get("target", {}).get("kind") == ["test"]
        ],
    }


def expectations() -> dict[tuple[str, str], str]:
    """Why a test may fail, by suite and name."""
    rows = [line.split("\t") for line in (HERE / "expected.tsv").read_text().splitlines()[1:]]
    return {(suite, test): reason for suite, test, reason in rows}


def search(suite: str, paths: list[Path], seconds: int, options: list[str]) -> list[dict[str, Any]]:
    """Runs `unthread test` in a new folder, which stays, with the reports, if a test fails."""
    folder = Path(tempfile.mkdtemp(prefix=f"unthread-{suite}-"))
    nobody = pwd.getpwnam("nobody") if os.geteuid() == 0 else None
    if nobody:
        os.chown(folder, nobody.pw_uid, nobody.pw_gid)
    # A copy of the list of CPython's tests makes the new folder their working directory.
    paths = [
        Path(shutil.copy(path / "CTestTestfile.cmake", folder)).parent if path.is_dir() else path
        for path in paths
    ]
    variables = dict.fromkeys(["HOME", "TMPDIR", "TEST_TMPDIR"], str(folder))
    variables["PATH"] = os.defpath
    with (folder / "reports.txt").open("w") as reports:
        finished = subprocess.run(
            [
                HERE.parent / "bin/unthread",
                "test",
                "--json",
                f"--time={seconds}s",
                *options,
                *paths,
            ],
            cwd=folder,
            env=variables,
            user=nobody.pw_uid if nobody else None,
            group=nobody.pw_gid if nobody else None,
            extra_groups=[] if nobody else None,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=reports,
            timeout=seconds + OVERTIME_SECONDS,
            check=False,
        )
    if finished.returncode not in (0, 1):
        sys.exit(
            f"{suite}: `unthread test` ended with status {finished.returncode}; see {reports.name}"
        )
    tests: list[dict[str, Any]] = json.loads(finished.stdout)["tests"]
    if all(test["result"] in GOOD for test in tests):
        shutil.rmtree(folder)
    else:
        print(f"{suite}: the reports are in {reports.name}")
    return tests


def describe_runners(tests: list[dict[str, Any]]) -> str:
    """How many of the searched tests that start no process stay on the snapshot runner."""
    causes: Counter[str] = Counter()
    for test in tests:
        if test["result"] == "passed" and test["schedules"] > 1:
            call = re.match(r"the call of (\S+)", test["runner_reason"] or "")
            causes[call[1] if call else test["runner"]] += 1
    with_processes = sum(causes.pop(call, 0) for call in PROCESS_CALLS)
    searched, staying = causes.total(), causes.pop("snapshot", 0)
    others = ", ".join(f"{count} {cause}" for cause, count in causes.most_common())
    return (
        f"{staying} of {searched} searched tests stay on the snapshot runner"
        f" ({staying / max(searched, 1):.0%}), not counting {with_processes} that start a process"
        + (f"; the others: {others}" if others else "")
    )


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other options go to `unthread test`."
    )
    parser.add_argument(
        "--built", type=Path, required=True, help="the folder that suites/Makefile has filled"
    )
    parser.add_argument("--suite", action="append", help="only this suite; may be repeated")
    parser.add_argument("--seconds", type=int, default=300, help="the budget of each suite")
    parser.add_argument("--results", type=Path, help="a folder for each suite's results, as JSON")
    arguments, options = parser.parse_known_args()
    suites, expected = targets(arguments.built.resolve()), expectations()
    if unknown := set(arguments.suite or []) - suites.keys():
        parser.error(f"no suite {', '.join(unknown)}; there are: {', '.join(suites)}")
    surprises = 0
    for suite in arguments.suite or suites:
        tests = search(suite, suites[suite], arguments.seconds, options)
        if arguments.results:
            arguments.results.mkdir(parents=True, exist_ok=True)
            (arguments.results / f"{suite}.json").write_text(json.dumps(tests, indent=1))
        for test in tests:
            # The name of a Rust binary has a hash, which differs between builds.
            name = re.sub(r"-[0-9a-f]{16}/", "/", test["name"])
            if test["result"] not in GOOD:
                reason = expected.get((suite, name))
                print(f"{suite}: {name}: {test['result']}: {reason or 'NOT EXPECTED'}")
                surprises += reason is None
        for why, count in Counter(
            it["reason"] for it in tests if it["result"] == "skipped"
        ).items():
            print(f"{suite}: {count} skipped: {why}")
            surprises += "budget" in why
        print(f"{suite}: {describe_runners(tests)}")
        counts = ", ".join(
            f"{count} {result}"
            for result, count in Counter(it["result"] for it in tests).most_common()
        )
        print(
            f"{suite}: {counts}, in {sum(test['schedules'] for test in tests)} schedules",
            flush=True,
        )
    return 1 if surprises else 0


if __name__ == "__main__":
    sys.exit(main())

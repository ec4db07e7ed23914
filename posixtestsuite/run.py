"""Runs the pthread_* and sem_* tests of the Open POSIX Test Suite under Unthread.

Every test that expectations.tsv does not list must pass on every seed.
"""

import argparse
import contextlib
import fnmatch
import hashlib
import os
import pwd
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
BUILT = ROOT / "target" / "posixtestsuite"

# These set the system clock.
NEVER_RUN = {"pthread_cond_init/1-2", "pthread_cond_init/2-2"}
# The suite assumes that a sleep is long enough, and tests what POSIX leaves undefined.
SETTINGS = ["--slack", "0", "--no-strict", "--no-spurious"]
VERDICTS = {1: "fail", 2: "unresolved", 4: "unsupported", 5: "untested"}
FEWEST_PASSES = 410
# Some tests use one name for their shared memory or semaphore, so all that name any take turns.
NAMES_AN_OBJECT = re.compile(rb"shm_open|sem_open|sem_unlink")
NAMES = threading.Lock()


def fetch_tests() -> dict[str, Path]:
    fetch = [str(ROOT / "mk" / "debian-source.sh"), "posixtestsuite"]
    suite = Path(subprocess.check_output(fetch, text=True).strip())
    sources = {
        f"{path.parent.name}/{path.stem}": path
        for family in ("pthread", "sem")
        for path in suite.glob(f"conformance/interfaces/{family}_*/[0-9]*-[0-9]*.c")
    }
    return {name: sources[name] for name in sorted(sources.keys() - NEVER_RUN)}


def read_expectations() -> dict[str, str]:
    """Where each listed test fails: on `glibc` too, or only under `unthread`."""
    rows = [line.split("\t") for line in (HERE / "expectations.tsv").read_text().splitlines()[1:]]
    return {name: fails_on for name, fails_on, _reason in rows}


def build(name: str, source: Path) -> Path:
    executable = BUILT / name
    if not executable.exists():
        executable.parent.mkdir(parents=True, exist_ok=True)
        unfinished = executable.with_name(f"{executable.name}.{os.getpid()}")
        flags = ["-O2", "-w", "-std=gnu99", "-D_POSIX_C_SOURCE=200112L", "-D_GNU_SOURCE"]
        include = f"-I{source.parents[3] / 'include'}"
        command = ["cc", *flags, include, str(source), "-o", str(unfinished), "-pthread", "-lrt"]
        subprocess.run(command, check=True, capture_output=True, text=True)
        unfinished.rename(executable)
    return executable


def unprivileged() -> dict[str, Any]:
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


@dataclass(frozen=True)
class Runner:
    # Holds copies of all that runs, since the unprivileged user may not reach the checkout.
    stage: Path
    launchers: list[list[str]]
    timeout: float

    def fault(self, name: str, source: Path) -> str | None:
        """Why the test did not pass, followed by the end of its output."""
        try:
            built = build(name, source)
        except subprocess.CalledProcessError as error:
            return f"does not compile\n{error.stderr}"
        directory = self.stage / name
        directory.mkdir(parents=True)
        directory.chmod(0o777)
        executable = shutil.copy(built, directory)
        with NAMES if NAMES_AN_OBJECT.search(source.read_bytes()) else contextlib.nullcontext():
            for launcher in self.launchers:
                if fault := self.launch([*launcher, str(executable)], directory):
                    return fault
        return None

    def launch(self, command: list[str], directory: Path) -> str | None:
        with tempfile.TemporaryFile() as output:
            child = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=directory,
                env={"PATH": os.defpath},
                start_new_session=True,
                **unprivileged(),
            )
            try:
                status = child.wait(self.timeout)
                verdict = VERDICTS.get(status, f"status {status}") if status else None
            except subprocess.TimeoutExpired:
                verdict = f"still running after {self.timeout:g} s"
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)
                child.wait()
            if verdict is None:
                return None
            if "--seed" in command:
                verdict += f" with seed {command[command.index('--seed') + 1]}"
            output.seek(0)
            return "\n".join([verdict, *output.read().decode(errors="replace").splitlines()[-5:]])


def unthread_launchers(stage: Path, seeds: int) -> list[list[str]]:
    shutil.copytree(ROOT / "bin", stage / "bin", symlinks=True)
    run = [str(stage / "bin" / "unthread"), "run", *SETTINGS, "--seed"]
    return [[*run, hashlib.sha256(b"%d" % n).hexdigest()[:32], "--"] for n in range(seeds)]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", help="run only these, listed or not: 'sem_wait/*'")
    parser.add_argument("--glibc", action="store_true", help="run without Unthread; it is slow")
    parser.add_argument("--seeds", type=int, default=3, help="seeds for each test")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--timeout", type=float, default=120, help="real seconds for one run")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    tests = fetch_tests()
    if arguments.patterns:
        names = [name for pattern in arguments.patterns for name in fnmatch.filter(tests, pattern)]
    else:
        excused = {"glibc"} if arguments.glibc else {"glibc", "unthread"}
        expectations = read_expectations()
        names = [name for name in tests if expectations.get(name) not in excused]

    os.umask(0o022)
    with tempfile.TemporaryDirectory() as directory, ThreadPoolExecutor(arguments.jobs) as pool:
        stage = Path(directory)
        stage.chmod(0o755)
        launchers = [[]] if arguments.glibc else unthread_launchers(stage, arguments.seeds)
        runner = Runner(stage, launchers, arguments.timeout)

        def passes(name: str) -> bool:
            start = time.monotonic()
            fault = runner.fault(name, tests[name])
            if fault:
                print(f"{name}: {fault}".replace("\n", "\n    "), flush=True)
            elif (seconds := time.monotonic() - start) > 10:
                print(f"{name}: passed, but took {seconds:.0f} s", flush=True)
            return fault is None

        results = list(pool.map(passes, dict.fromkeys(names)))

    passed, failed = results.count(True), results.count(False)
    print(f"posixtestsuite: {passed} passed, {failed} failed, {len(tests) - len(results)} skipped")
    needed = 1 if arguments.patterns else FEWEST_PASSES
    if passed < needed:
        print(f"at least {needed} must pass", file=sys.stderr)
    return 1 if failed or passed < needed else 0


if __name__ == "__main__":
    sys.exit(main())

"""The `unthread` commands of gdb, which `unthread debug` loads.

The library calls `unthread_debugger_stop(reason, state)`; src/runtime/debugger.rs has the layout.
Going back is running again: the schedule makes every run the same.
"""

from __future__ import annotations

import json
import os
import re
import shlex
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import gdb
import gdb.unwinder
from probes import Probes

DIRECTORY = Path(__file__).parent
RUN = json.loads((DIRECTORY / "run.json").read_text(encoding="utf-8"))
PROCESS: list[int] = RUN.get("process", [])
THREADS: list[tuple[str, str]] = RUN.get("threads", [("main", "main")])
STEPS: list[tuple[int, str, str]] = RUN.get("steps", [])

STOP_FUNCTION = "unthread_debugger_stop"
BEGUN, AT_STEP, FAILED, WANTS_PROBES = range(4)
# The saved registers of an entry into the library, after two words of the library's own.
ENTRY_REGISTERS = ("rsp", "rbx", "rbp", "r12", "r13", "r14", "r15", "rip")
LISTED_STEPS = 5


class State(NamedTuple):
    stop_before: int
    step: int
    running: int
    threads: int
    thread_count: int


def read_words(address: int, count: int) -> tuple[int, ...]:
    return struct.unpack(f"<{count}Q", gdb.selected_inferior().read_memory(address, 8 * count))


def quietly(command: str) -> str:
    return gdb.execute(command, to_string=True)


def is_alive() -> bool:
    return gdb.selected_inferior().pid != 0


class FrameId(NamedTuple):
    sp: gdb.Value
    pc: gdb.Value


class View(gdb.unwinder.Unwinder):
    """Shows a thread's stack above the innermost frame, without changing any register."""

    def __init__(self) -> None:
        super().__init__("unthread")
        self.registers: dict[str, int] = {}
        self.innermost = (0, 0)

    def show(self, registers: dict[str, int]) -> None:
        self.clear()
        frame = gdb.newest_frame()
        self.innermost = (int(frame.read_register("rsp")), int(frame.read_register("rip")))
        self.registers = registers
        gdb.invalidate_cached_frames()

    def clear(self) -> None:
        self.registers = {}
        gdb.invalidate_cached_frames()

    def __call__(self, pending_frame: gdb.PendingFrame) -> gdb.UnwindInfo | None:
        if not self.registers:
            return None
        stack, code = pending_frame.read_register("rsp"), pending_frame.read_register("rip")
        if (int(stack), int(code)) != self.innermost:
            return None
        frame = FrameId(gdb.Value(self.registers["rsp"]).cast(stack.type), code)
        unwound = pending_frame.create_unwind_info(frame)
        for name, value in self.registers.items():
            kind = pending_frame.read_register(name).type
            unwound.add_saved_register(name, gdb.Value(struct.pack("<Q", value), kind))
        return unwound


class Library(gdb.Breakpoint):
    """The library's side: where it stops, and what it says there."""

    def __init__(self) -> None:
        super().__init__(STOP_FUNCTION, internal=True)
        self.silent = True
        self.address = 0
        self.stop_before = 0
        # Why the program is stopped, if that is the library's doing.
        self.reason: int | None = None
        # False on the way down the process tree to the process that is shown.
        self.in_process = True

    def stop(self) -> bool:
        frame = gdb.newest_frame()
        reason, self.address = int(frame.read_register("rdi")), int(frame.read_register("rsi"))
        if reason == BEGUN:
            self.aim(self.stop_before)
            PROBES.disarm()
        elif reason == WANTS_PROBES:
            if self.in_process:
                PROBES.arm(self.address + 8 * len(State._fields))
        elif self.in_process:
            self.reason = reason
        return self.reason is not None

    def aim(self, step: int) -> None:
        self.stop_before = step
        if self.address and is_alive():
            wanted = step if self.in_process else 0
            gdb.selected_inferior().write_memory(self.address, struct.pack("<Q", wanted))

    def state(self) -> State:
        if not (self.address and is_alive()):
            raise gdb.GdbError(
                "The program is not running; try `unthread failure` or `unthread goto N`."
            )
        return State(*read_words(self.address, len(State._fields)))

    def has_finished(self, thread: int) -> bool:
        return read_words(self.state().threads + 8 * thread, 1) == (0,)

    def registers(self, thread: int) -> dict[str, int]:
        """What they were when the thread called the library; nothing if it is in no call."""
        (slot,) = read_words(self.state().threads + 8 * thread, 1)
        (entry,) = read_words(slot, 1) if slot else (0,)
        words = read_words(entry + 16, len(ENTRY_REGISTERS)) if entry else ()
        return dict(zip(ENTRY_REGISTERS, words, strict=False))


def executable() -> str | None:
    return gdb.selected_inferior().progspace.filename


def title(thread: int) -> str:
    return THREADS[thread][1] if thread < len(THREADS) else f"#{thread}"


def located(words: str, place: str) -> str:
    return f"{words} at {place}" if place else words


def is_users(frame: gdb.Frame) -> bool:
    table = frame.find_sal().symtab
    module = os.path.basename(gdb.solib_name(frame.pc()) or "").partition(".so")[0]
    if table is None or module in RUN["runtime_modules"]:
        return False
    path = table.fullname()
    return not path.endswith("/unthread.h") and not any(
        part in path for part in RUN["runtime_directories"]
    )


def select_users_frame() -> None:
    frame: gdb.Frame | None = gdb.newest_frame()
    # A thread that is shown hangs from the innermost real frame, which is not its own.
    while frame and VIEW.registers and frame.pc() == VIEW.innermost[1]:
        frame = frame.older()
    innermost = frame
    while frame and not is_users(frame):
        frame = frame.older()
    (frame or innermost or gdb.newest_frame()).select()


def view(thread: int) -> str | None:
    """Selects a thread's innermost frame in the user's code, or says why it has none."""
    VIEW.clear()
    is_running = thread == LIBRARY.state().running
    if not is_running or LIBRARY.reason is not None:
        registers = LIBRARY.registers(thread)
        if registers.get("rsp"):
            VIEW.show(registers)
        elif LIBRARY.has_finished(thread):
            return "has finished"
        else:
            return "is at its start or end, outside the program's code"
    select_users_frame()
    return None


def thread_of_interest() -> int:
    """The running thread, unless the run failed over others: the last to run may just have finished."""
    running = LIBRARY.state().running
    involved = [thread for thread, _ in RUN.get("clues", [])] if LIBRARY.reason == FAILED else []
    return running if running in involved or not involved else involved[-1]


def on_resume(_event: Any) -> None:
    LIBRARY.reason = None
    VIEW.registers = {}


def on_stop(_event: Any) -> None:
    if LIBRARY.reason is None:
        return
    LIBRARY.aim(0)
    state = LIBRARY.state()
    if LIBRARY.reason == FAILED:
        print(f"Stopped at the failure, in thread {title(thread_of_interest())}: {RUN['verdict']}")
    elif state.step <= len(STEPS):
        thread, words, _ = STEPS[state.step - 1]
        print(f"Stopped before step {state.step} of {len(STEPS)}: thread {title(thread)} {words}")
    if view(thread_of_interest()) is None:
        gdb.execute("frame")


@contextmanager
def other_stops_off() -> Iterator[None]:
    enabled = [point for point in gdb.breakpoints() if point.visible and point.enabled]
    for point in enabled:
        point.enabled = False
    try:
        yield
    finally:
        for point in filter(gdb.Breakpoint.is_valid, enabled):
            point.enabled = True


def descend() -> None:
    """Starts the program, and follows its forks to the process that is shown."""
    before = set(gdb.breakpoints())
    for call in ("fork", "vfork"):
        quietly(f"catch {call}")
    catchpoints = set(gdb.breakpoints()) - before
    command = "run"
    try:
        quietly("set suppress-cli-notifications on")
        # A zero in the path stands for another program in the same process.
        for ordinal in filter(None, PROCESS):
            for _ in range(ordinal):
                quietly(command)
                quietly("set follow-fork-mode parent")
                command = "continue"
                if not is_alive():
                    raise gdb.GdbError(
                        "The program ended before it started the process in question."
                    )
            quietly("set follow-fork-mode child")
    finally:
        quietly("set suppress-cli-notifications off")
        for point in catchpoints:
            point.delete()
    quietly("stepi")
    quietly("set follow-fork-mode parent")


def run_to(step: int) -> None:
    """Runs until just before a step, or with 0 to the failure; from the start if that is past."""
    VIEW.clear()
    running = is_alive() and LIBRARY.address and LIBRARY.reason != FAILED
    with other_stops_off():
        if running and (step == 0 or step > LIBRARY.state().step):
            LIBRARY.aim(step)
            gdb.execute("continue")
            return
        if is_alive():
            quietly("kill")
        LIBRARY.address = 0
        LIBRARY.stop_before = step
        if executable() != EXECUTABLE:
            quietly("file " + shlex.quote(EXECUTABLE or ""))
        if not any(PROCESS):
            gdb.execute("run")
            return
        LIBRARY.in_process = False
        try:
            descend()
        finally:
            LIBRARY.in_process = True
        LIBRARY.aim(step)
        gdb.execute("continue")


def leave_library() -> None:
    """Completes the call that is stopped at a step, so that `next` goes on in the user's code."""
    if LIBRARY.reason != AT_STEP or view(LIBRARY.state().running):
        return
    frame = gdb.selected_frame()
    # A step at a probe has the address of its instruction plus 1, and goes on at that instruction.
    address = frame.pc() - (frame.pc() - 1 in PROBES.instructions)
    arrival = gdb.Breakpoint(f"*{address}", internal=True, temporary=True)
    arrival.condition = f"(unsigned long) $rsp == {int(frame.read_register('rsp'))}"
    arrival.silent = True
    VIEW.clear()
    quietly("continue")


def number(argument: str, default: int | None = None) -> int:
    if not argument.strip() and default is not None:
        return default
    if not argument.strip().isdecimal():
        raise gdb.GdbError(f"This takes a number, not {argument!r}.")
    return int(argument)


def position() -> int:
    """The step that is about to be taken. Anywhere inside a step, that is the following one."""
    if not (is_alive() and LIBRARY.address):
        return len(STEPS) + 1
    return LIBRARY.state().step + (LIBRARY.reason != AT_STEP)


def go_to(step: int) -> None:
    if not 1 <= step <= len(STEPS):
        raise gdb.GdbError(f"There is no step {step}: the run has {len(STEPS)}.")
    run_to(step)


def command(action: Callable[[str], None]) -> Callable[[str], None]:
    """Makes `unthread NAME` of the function `do_NAME`."""

    class Subcommand(gdb.Command):
        __doc__ = action.__doc__

        def invoke(self, argument: str, from_tty: bool) -> None:
            try:
                action(argument)
            except gdb.error as error:
                raise gdb.GdbError(str(error)) from None

    Subcommand("unthread " + action.__name__.removeprefix("do_"), gdb.COMMAND_USER)
    return action


class Prefix(gdb.Command):
    """Move through the run and among its threads. `ut` is short for `unthread`."""


Prefix("unthread", gdb.COMMAND_USER, prefix=True)


@command
def do_start(_argument: str) -> None:
    """Run to where `unthread debug` stops at first."""
    print(
        "Unthread's commands: threads, thread T, backtrace, steps, step, back, goto N, failure, report."
    )
    print("Each begins with `unthread` or `ut`; `help unthread` says more.")
    if RUN["first_stop"]:
        go_to(RUN["first_stop"])
    elif RUN["report"]:
        do_failure("")
    else:
        print(f"There is no failure: {RUN['verdict']}.")
        run_to(min(1, len(STEPS)))


@command
def do_failure(_argument: str) -> None:
    """Run to the failure."""
    if not RUN["report"]:
        raise gdb.GdbError(f"There is no failure: {RUN['verdict']}.")
    # A wrapper may be the one that fails, over what this process printed.
    run_to(0 if RUN.get("fails_here", True) else len(STEPS))


@command
def do_goto(argument: str) -> None:
    """Run to just before step N, forwards or backwards.
    Usage: unthread goto N"""
    go_to(number(argument))


@command
def do_step(argument: str) -> None:
    """Take one step of the schedule, or N.
    Usage: unthread step [N]"""
    step = position() + number(argument, 1) - (LIBRARY.reason is None)
    if step > len(STEPS) and RUN["report"]:
        do_failure("")
    else:
        go_to(step)


@command
def do_back(argument: str) -> None:
    """Go back one step of the schedule, or N, by running again.
    Usage: unthread back [N]"""
    go_to(position() - number(argument, 1))


@command
def do_steps(argument: str) -> None:
    """List the steps around this one, or N on each side.
    Usage: unthread steps [N]"""
    here, reach = position(), number(argument, LISTED_STEPS)
    for step in range(max(1, here - reach), min(len(STEPS), here + reach) + 1):
        thread, words, place = STEPS[step - 1]
        print(
            f"{'=>' if step == here else '  '} {step:>5}  thread {title(thread)} {located(words, place)}"
        )


@command
def do_threads(_argument: str) -> None:
    """List the threads, with what each does next."""
    state = LIBRARY.state()
    coming = reversed(STEPS[position() - 1 :] + RUN.get("pending", []))
    doing = {thread: "next " + located(words, place) for thread, words, place in coming}
    if LIBRARY.reason == FAILED:
        doing.update(RUN.get("clues", []))
    width = max(len(title(thread)) for thread in range(state.thread_count))
    marked = thread_of_interest()
    for thread in range(state.thread_count):
        words = "has finished" if LIBRARY.has_finished(thread) else doing.get(thread, "is running")
        print(f"{'*' if thread == marked else ' '} {title(thread):{width}}  {words}")


def find_thread(argument: str) -> int:
    name, state = argument.strip(), LIBRARY.state()
    if not name:
        return thread_of_interest()
    for thread, (path, full) in enumerate(THREADS[: state.thread_count]):
        if name == path or full.endswith((f'"{name}"', f"({name})")):
            return thread
    raise gdb.GdbError(f"There is no thread {name!r} now; `unthread threads` lists them.")


@command
def do_thread(argument: str) -> None:
    """Point backtrace, up, info locals and print at a thread, until the program goes on.
    Usage: unthread thread [PATH | NAME]"""
    thread = find_thread(argument)
    if excuse := view(thread):
        raise gdb.GdbError(f"Thread {title(thread)} {excuse}.")
    print(f"Thread {title(thread)}:")
    gdb.execute("frame")


def users_backtrace(full: str) -> str:
    """From the selected frame to the outermost of the user's, below which there is only start-up."""
    frame: gdb.Frame | None = gdb.selected_frame()
    first, last = gdb.selected_frame().level(), None
    while frame:
        last = frame.level() if is_users(frame) else last
        frame = frame.older()
    text = quietly(f"backtrace {full}{'' if last is None else last + 1}")
    entries = re.findall(r"^#\d+ .*\n(?:[ \t].*\n)*", text, re.MULTILINE)
    return "".join(entries[first:])


@command
def do_backtrace(argument: str) -> None:
    """Show the stack of one thread, or of all; `full` adds the locals.
    Usage: unthread backtrace [full] [PATH | NAME]"""
    words, state = argument.split(), LIBRARY.state()
    full = "full " if words[:1] == ["full"] else ""
    name = " ".join(words[bool(full) :])
    for thread in [find_thread(name)] if name else range(state.thread_count):
        excuse = view(thread)
        print(f"\nThread {title(thread)}{' ' + excuse if excuse else ':'}")
        if not excuse:
            print(users_backtrace(full), end="")
    view(thread_of_interest())


@command
def do_report(_argument: str) -> None:
    """Show the report on the failure."""
    print(RUN["report"] or RUN["verdict"])


EXECUTABLE = executable()
PROBES = Probes(RUN["probes"])
gdb.events.exited.connect(lambda _event: PROBES.disarm())
VIEW = View()
gdb.unwinder.register_unwinder(None, VIEW, replace=True)
for setting in (
    "alias ut = unthread",
    "set confirm off",
    "set breakpoint pending on",
    "set print inferior-events off",
    "set print thread-events off",
    "set startup-with-shell on",
    "set exec-wrapper /bin/sh " + shlex.quote(str(DIRECTORY / "start.sh")),
    # The library uses some signals itself, and turns the fatal ones into a stop at the failure.
    "handle all nostop noprint pass",
):
    quietly(setting)
# Made inside a quiet command, since gdb remarks that the function is not loaded yet.
MADE: list[Library] = []
quietly("python MADE.append(Library())")
LIBRARY = MADE[0]
for stepper in ("next", "step", "until"):
    quietly(f"define hook-{stepper}\npython leave_library()\nend")
gdb.events.cont.connect(on_resume)
gdb.events.stop.connect(on_stop)

"""Breakpoints that stand in for the library's probes, so that the program's code stays as it is.

src/patch/breakpoints.rs is the other side.
"""

from __future__ import annotations

import re
import struct

import gdb

RED_ZONE = 128
LONGEST_INSTRUCTION = 15
# jmp [rsp - RED_ZONE - 8]
JUMP = b"\xff\xa4\x24" + struct.pack("<i", -RED_ZONE - 8)


class Probes:
    def __init__(self, instructions: list[int]) -> None:
        self.instructions = set(instructions)
        self.breakpoints: dict[int, Probe] = {}
        # Where the library has the address of its hook, followed by room for an instruction.
        self.shared = 0
        # For each call of the hook that is under way, by instruction and stack pointer: the
        # user's breakpoints at that instruction, with their conditions.
        self.calls: dict[tuple[int, int], list[tuple[gdb.Breakpoint, str | None]]] = {}
        self.hook = 0
        self.arrival: Arrival | None = None
        # The instruction that has JUMP written over it, its bytes, and the word that JUMP reads.
        self.detour: tuple[int, bytes, int] | None = None
        gdb.events.inferior_call.connect(lambda _: self.aim_jump())

    def arm(self, shared: int) -> None:
        """Probes those of the instructions that are loaded by now."""
        self.shared = shared
        (self.hook,) = struct.unpack("<Q", gdb.selected_inferior().read_memory(shared, 8))
        self.arrival = self.arrival or Arrival(self)
        self.arrival.enabled = True
        for address in self.instructions:
            try:
                gdb.selected_inferior().read_memory(address, 1)
                is_loaded = True
            except gdb.MemoryError:
                is_loaded = False
            if address in self.breakpoints:
                self.breakpoints[address].enabled = is_loaded
            elif is_loaded:
                self.breakpoints[address] = Probe(self, address)

    def disarm(self) -> None:
        for point in self.breakpoints.values():
            point.enabled = False
        if self.arrival:
            self.arrival.enabled = False
        self.detour = None
        while self.calls:
            restore(self.calls.popitem()[1])

    def visit(self, address: int) -> None:
        """Makes the thread call the hook, unless it has just come back from there."""
        stack = int(gdb.newest_frame().read_register("rsp"))
        if (address, stack) in self.calls:
            if not is_awaited_by_next(address):
                restore(self.calls.pop((address, stack)))
            return
        # The user's breakpoints here are to stop the thread when it is back.
        others = [(point, point.condition) for point in users_breakpoints(address)]
        for point, _ in others:
            point.condition = "0"
        self.calls[address, stack] = others
        inferior = gdb.selected_inferior()
        code = bytes(inferior.read_memory(address, LONGEST_INSTRUCTION))
        inferior.write_memory(self.shared + 8, code)
        # The thread jumps by itself: gdb crashes if `rip` is changed in the middle of a `next`.
        inferior.write_memory(address, JUMP)
        self.detour = (address, code[: len(JUMP)], stack - RED_ZONE - 8)
        self.aim_jump()

    def aim_jump(self) -> None:
        """A function that the user calls from gdb overwrites the word, so this is done again."""
        if self.detour:
            gdb.selected_inferior().write_memory(self.detour[2], struct.pack("<Q", self.hook))

    def arrive(self) -> None:
        """Takes the jump away, and makes it look like a call that returns to the instruction."""
        if self.detour:
            (address, code, word), self.detour = self.detour, None
            gdb.selected_inferior().write_memory(address, code)
            gdb.selected_inferior().write_memory(word, struct.pack("<Q", address))
            gdb.parse_and_eval(f"$rsp = {word}")


class Arrival(gdb.Breakpoint):
    def __init__(self, probes: Probes) -> None:
        super().__init__(f"*{probes.hook}", internal=True)
        self.probes = probes

    def stop(self) -> bool:
        self.probes.arrive()
        return False


class Probe(gdb.Breakpoint):
    def __init__(self, probes: Probes, address: int) -> None:
        super().__init__(f"*{address}", internal=True)
        self.probes, self.address = probes, address

    def stop(self) -> bool:
        self.probes.visit(self.address)
        return False


def is_awaited_by_next(address: int) -> bool:
    """Whether a `next` waits here for the hook to return. gdb then hits the probe once more."""
    listing = gdb.execute("maintenance info breakpoints", to_string=True)
    awaited = re.search(rf"step resume .*{address:#018x}(?s:.*?)frame at (0x\w+)", listing)
    return awaited is not None and f"stack={int(awaited[1], 16):#x}," in str(gdb.newest_frame())


def users_breakpoints(address: int) -> list[gdb.Breakpoint]:
    def is_here(point: gdb.Breakpoint) -> bool:
        listing = gdb.execute(f"info breakpoints {point.number}", to_string=True)
        return f"{address:#018x}" in listing

    return [point for point in gdb.breakpoints() if point.visible and is_here(point)]


def restore(conditions: list[tuple[gdb.Breakpoint, str | None]]) -> None:
    for point, condition in conditions:
        if point.is_valid():
            point.condition = condition

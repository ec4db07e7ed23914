"""Breakpoints that stand in for the library's probes, so that the program's code stays as it is.

src/patch/breakpoints.rs is the other side.
"""

from __future__ import annotations

import struct

import gdb

RED_ZONE = 128
LONGEST_INSTRUCTION = 15


class Probes:
    def __init__(self, instructions: list[int]) -> None:
        self.instructions = set(instructions)
        self.breakpoints: dict[int, Probe] = {}
        # Where the library has the address of its hook, followed by room for an instruction.
        self.shared = 0
        # For each call of the hook that is under way, by instruction and stack pointer: the
        # user's breakpoints at that instruction, with their conditions.
        self.calls: dict[tuple[int, int], list[tuple[gdb.Breakpoint, str | None]]] = {}

    def arm(self, shared: int) -> None:
        """Probes those of the instructions that are loaded by now."""
        self.shared = shared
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
        while self.calls:
            restore(self.calls.popitem()[1])

    def visit(self, address: int) -> None:
        """Makes the thread call the hook, unless it has just come back from there."""
        stack = int(gdb.newest_frame().read_register("rsp"))
        if (address, stack) in self.calls:
            restore(self.calls.pop((address, stack)))
            return
        # The user's breakpoints here are to stop the thread when it is back.
        others = [(point, point.condition) for point in users_breakpoints(address)]
        for point, _ in others:
            point.condition = "0"
        self.calls[address, stack] = others
        inferior = gdb.selected_inferior()
        (hook,) = struct.unpack("<Q", inferior.read_memory(self.shared, 8))
        inferior.write_memory(self.shared + 8, inferior.read_memory(address, LONGEST_INSTRUCTION))
        stack -= RED_ZONE + 8
        inferior.write_memory(stack, struct.pack("<Q", address))
        gdb.parse_and_eval(f"$rsp = {stack}")
        gdb.parse_and_eval(f"$rip = {hook}")


class Probe(gdb.Breakpoint):
    def __init__(self, probes: Probes, address: int) -> None:
        super().__init__(f"*{address}", internal=True)
        self.probes, self.address = probes, address

    def stop(self) -> bool:
        self.probes.visit(self.address)
        return False


def users_breakpoints(address: int) -> list[gdb.Breakpoint]:
    def is_here(point: gdb.Breakpoint) -> bool:
        listing = gdb.execute(f"info breakpoints {point.number}", to_string=True)
        return f"{address:#018x}" in listing

    return [point for point in gdb.breakpoints() if point.visible and is_here(point)]


def restore(conditions: list[tuple[gdb.Breakpoint, str | None]]) -> None:
    for point, condition in conditions:
        if point.is_valid():
            point.condition = condition

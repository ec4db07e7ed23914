"""A thread pool, asyncio on loopback, and subprocesses; the arguments say which."""

import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor


def threads() -> None:
    with ThreadPoolExecutor(4) as pool:
        print(sum(pool.map(lambda n: sum(range(n)), range(0, 20000, 500))))


async def shout(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    writer.write((await reader.readline()).upper())
    await writer.drain()
    writer.close()


async def ask(port: int, word: str) -> bytes:
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    await asyncio.sleep(0.01)
    writer.write(await asyncio.to_thread(str.encode, word + "\n"))
    reply = await asyncio.wait_for(reader.read(), 30)
    writer.close()
    return reply


async def events() -> None:
    async with await asyncio.start_server(shout, "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        print(await asyncio.gather(*(ask(port, word) for word in ("a", "b", "c"))))


async def child_of_loop() -> None:
    child = await asyncio.create_subprocess_exec("echo", "loop", stdout=subprocess.PIPE)
    print(await asyncio.wait_for(child.communicate(), 30), child.returncode)


def copy(size: int) -> int:
    done = subprocess.run(["cat"], input=b"x" * size, capture_output=True, timeout=30, check=True)
    return len(done.stdout)


def children() -> None:
    with ThreadPoolExecutor(3) as pool:
        print(list(pool.map(copy, (1, 1000, 300000))))
    print(subprocess.run("exit 3", shell=True, timeout=30, check=False).returncode)
    try:
        subprocess.run(["sleep", "20"], timeout=0.05, check=False)
    except subprocess.TimeoutExpired:
        print("timed out")
    asyncio.run(child_of_loop())


if "threads" in sys.argv:
    threads()
if "events" in sys.argv:
    asyncio.run(events())
if "children" in sys.argv:
    children()

"""The order in which uploads are read, when they arrive faster than a process can take them in.

With equal shares they would all end late, the workers would have nothing to do until then, and
each step of a page would wait for a piece of every upload. So the event loop takes one piece a
round, from the upload that is nearest to its end.
"""

import asyncio
import heapq

from anyio import move_on_after
from anyio.lowlevel import RunVar

# A smaller piece has not piled up, so it is the sender that sets the pace.
PILED_UP_BYTES = 64 * 1024
# Senders and proxies give up on an upload that stands still.
MAX_WAIT_SECONDS = 2.0

Waiting = list[tuple[int, int, asyncio.Event]]

_waiting = RunVar[Waiting]("uploads that wait for their turn")


async def wait_for_turn(piece_bytes: int, bytes_left: int) -> None:
    """Nothing is held afterwards, so a slow sender or a slow disk delays no other upload."""
    if piece_bytes < PILED_UP_BYTES:
        return
    waiting, turn = _waiting.get([]), asyncio.Event()
    if not waiting:
        _waiting.set(waiting)
        asyncio.get_running_loop().call_soon(_give_turn, waiting)
    heapq.heappush(waiting, (bytes_left, id(turn), turn))
    with move_on_after(MAX_WAIT_SECONDS):
        await turn.wait()


def _give_turn(waiting: Waiting) -> None:
    heapq.heappop(waiting)[-1].set()
    if waiting:
        asyncio.get_running_loop().call_soon(_give_turn, waiting)

"""Slow links."""

import threading
import time
from enum import Enum

CHUNK_BYTES = 128 * 1024
# A sender that wakes late may catch up by this much; a real link would not idle while the CPU is busy.
CATCH_UP_SECONDS = 0.02


class Link(Enum):
    # All connections share the rate.
    SHARED = (100, 50)
    # Each connection has the whole rate, as from a distant server on a fast line.
    PER_CONNECTION = (200, 30)

    def __init__(self, megabits: int, milliseconds: int) -> None:
        self.bytes_per_second = megabits * 1e6 / 8
        # Each request waits this long for its reply.
        self.latency_seconds = milliseconds / 1000


class Throttle:
    def __init__(self, link: Link) -> None:
        self.link = link
        self._lock = threading.Lock()
        self._free_at = 0.0

    def wait_to_send(self, size: int) -> None:
        """Book the link's next free slot, and sleep until `size` bytes would have crossed it."""
        with self._lock:
            now = time.monotonic()
            self._free_at = max(self._free_at, now - CATCH_UP_SECONDS) + size / self.link.bytes_per_second
            delay = self._free_at - now
        time.sleep(max(delay, 0))

"""Counts the users of each block that a consumer holds."""

import threading

from batchbus._protocol import requests

# Guards every attachment's leases, views and sending. It is held briefly, and across a fork.
lock = threading.RLock()


class Leases:
    def __init__(self) -> None:
        self.waited_ns = 0  # For offers.
        self._users: dict[int, int] = {}
        self._taken = self._reported_taken = 0
        self._released: list[int] = []

    @property
    def has_changes(self) -> bool:
        return self._taken > self._reported_taken or bool(self._released)

    def take(self, block: int) -> None:
        """Take an offer, as the block's first user."""
        self._users[block] = 1
        self._taken += 1

    def retain(self, block: int) -> None:
        self._users[block] += 1

    def release(self, block: int) -> None:
        self._users[block] -= 1
        if not self._users[block]:
            del self._users[block]
            self._released.append(block)

    def progress(self, busy_elsewhere: bool) -> bytes:
        """Return the frame for the server. Losing it, to a KeyboardInterrupt, only delays reuse."""
        self._reported_taken = self._taken
        released, self._released = self._released, []
        return requests.progress(self._taken, self.waited_ns, busy_elsewhere, released)

"""Warnings and output for the user, which belong on the thread that runs the loop."""

import collections
import warnings
from collections.abc import Callable

from batchbus._errors import users_frame


class Notices:
    def __init__(self) -> None:
        self.are_held = False  # While another thread reads.
        self._pending: collections.deque[Callable[[], None]] = collections.deque()

    def post(self, show: Callable[[], None]) -> None:
        self._pending.append(show)
        if not self.are_held:
            self.show()

    def warn(self, message: str, category: type[Warning] = UserWarning) -> None:
        self.post(lambda: warnings.warn(message, category, stacklevel=users_frame()))

    def show(self) -> None:
        while self._pending:
            self._pending.popleft()()

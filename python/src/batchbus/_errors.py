"""What the client raises and warns of."""

import sys


class Error(Exception):
    """A failure whose message names the cause and the way out."""


class StreamNotFound(Error):
    """No stream of that name is running."""


class StreamClosed(Error):
    """The stream ended on purpose: it was stopped, or it has served its epochs."""


class StreamFailed(Error):
    """The stream broke: its server died, froze or met an error."""


class FellBehind(Error):
    """This consumer held a sequential source up for too long, and lost the rest of its epoch."""


class OptionError(Error, ValueError):
    """An argument makes no sense."""


class SkippedSampleWarning(UserWarning):
    """A sample could not be prepared, and the epoch is shorter by it."""


def users_frame() -> int:
    """Return the stacklevel at which the caller's warning points at the user's code."""
    level, frame = 1, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("batchbus."):
        level, frame = level + 1, frame.f_back
    return level

"""What the client raises and warns of."""


class Error(Exception):
    """A failure whose message names the cause and the way out."""


class StreamNotFound(Error):
    """No stream of that name is running."""


class StreamClosed(Error):
    """The stream ended on purpose: it was stopped, or it has served its epochs."""


class StreamFailed(Error):
    """The stream broke: its server died, froze or met an error."""


class OptionError(Error, ValueError):
    """An argument makes no sense."""


class SkippedSampleWarning(UserWarning):
    """A sample could not be prepared, and the epoch is shorter by it."""

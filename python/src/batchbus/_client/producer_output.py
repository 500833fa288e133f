"""Shows in a job what its loader has printed or warned in its host."""

import builtins
import sys
import warnings

from batchbus._errors import users_frame
from batchbus._protocol import replies

STDOUT, STDERR, WARNING = "STDOUT", "STDERR", "WARNING"


def warning_text(message: object, category: type[Warning]) -> str:
    """Name the built-in category that it belongs to, which every job has."""
    known = next(base for base in category.__mro__ if base.__module__ == "builtins")
    return f"{known.__name__}: {message}"


def show(output: replies.Output) -> None:
    if output.channel == WARNING:
        name, _, message = output.text.partition(": ")
        category = getattr(builtins, name, None)
        is_known = isinstance(category, type) and issubclass(category, Warning)
        warnings.warn(message, category if is_known else UserWarning, stacklevel=users_frame())
    else:
        print(output.text, end="", file=sys.stdout if output.channel == STDOUT else sys.stderr)

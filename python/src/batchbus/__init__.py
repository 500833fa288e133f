"""Read batches that a Batchbus stream prepares once for every training job on the machine."""

from batchbus._consumer import Consumer
from batchbus._errors import (
    Error,
    SkippedSampleWarning,
    StreamClosed,
    StreamFailed,
    StreamNotFound,
)
from batchbus._load import load

__all__ = [
    "Consumer",
    "Error",
    "SkippedSampleWarning",
    "StreamClosed",
    "StreamFailed",
    "StreamNotFound",
    "load",
]

for _name in __all__:
    globals()[_name].__module__ = __name__  # Tracebacks and pickles show the public name.

"""Read batches that a Batchbus stream prepares once for every training job on the machine."""

from batchbus._api.consumer import Consumer
from batchbus._api.load import load
from batchbus._api.triggers import Trigger
from batchbus._errors import (
    Error,
    FellBehind,
    SkippedSampleWarning,
    StreamClosed,
    StreamFailed,
    StreamNotFound,
)
from batchbus._produce.producer import Producer
from batchbus._share.share import share

__all__ = [
    "Consumer",
    "Error",
    "FellBehind",
    "Producer",
    "SkippedSampleWarning",
    "StreamClosed",
    "StreamFailed",
    "StreamNotFound",
    "Trigger",
    "load",
    "share",
]

for _name in __all__:
    globals()[_name].__module__ = __name__  # Tracebacks and pickles show the public name.

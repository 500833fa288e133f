"""Keeps a script from saving the state of an iterable dataset that a host reads for it."""

import os
from typing import Any

from batchbus._errors import Error
from batchbus._identity import objects
from batchbus._identity.special import InjectedAttribute
from batchbus._share import delivery


class _StateDictGuard(InjectedAttribute):
    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset
        self._pid = os.getpid()

    def __call__(self) -> Any:
        if os.getpid() != self._pid:
            return type(self._dataset).state_dict(self._dataset)
        raise Error(
            "the dataset's state_dict() does not know which batches this job has had, since a host "
            "reads the dataset. Save the shared loader's state_dict() instead"
        )


def guard(loader: Any, is_stale: bool) -> None:
    dataset = getattr(loader, "dataset", None)
    stored = objects.instance_dict(dataset)
    if isinstance(stored.get("state_dict"), _StateDictGuard):
        del stored["state_dict"]
    if is_stale and hasattr(type(dataset), "state_dict") and not delivery.is_map_style(loader):
        stored["state_dict"] = _StateDictGuard(dataset)

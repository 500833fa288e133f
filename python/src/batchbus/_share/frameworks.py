"""Keeps a loader shared when Accelerate builds a new one from its parts."""

import functools
import sys
from collections.abc import Callable
from typing import Any

from batchbus._errors import OptionError

_BUILDERS = ("prepare_data_loader", "skip_first_batches")
# The modules that have imported those functions by name.
_MODULES = (
    "accelerate",
    "accelerate.accelerator",
    "accelerate.data_loader",
    "transformers.trainer",
)

SharingOf = Callable[[object], Any]


def patch_accelerate(sharing_of: SharingOf) -> None:
    """Wrap Accelerate's functions, since it has no hook. Other loaders are not affected."""
    for space in (vars(sys.modules[name]) for name in _MODULES if name in sys.modules):
        for name in _BUILDERS:
            if name in space and not hasattr(space[name], "keeps_sharing"):
                space[name] = _keeping_shared(space[name], sharing_of)


def _keeping_shared(build: Callable[..., Any], sharing_of: SharingOf) -> Callable[..., Any]:
    @functools.wraps(build)
    def build_shared(dataloader: Any, *arguments: Any, **keywords: Any) -> Any:
        sharing = sharing_of(dataloader)
        if sharing is None:
            return build(dataloader, *arguments, **keywords)
        if sharing.yields_own_batches:
            return sharing.reshare(build(sharing.own, *arguments, **keywords))
        if build.__name__ == "prepare_data_loader":  # A new loader would lack the options.
            return sharing.as_a_group()
        raise OptionError(
            "Accelerate cannot skip the batches of a loader that share() has options for. "
            "Resume it with load_state_dict"
        )

    vars(build_shared)["keeps_sharing"] = True
    return build_shared

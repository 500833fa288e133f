"""Finds validation labels that differ from those of the training data in the same process.

The server checks validation data against training data that is beside it or has been served. Only
the job knows which training data, opened later, belongs to it.
"""

import re
import weakref
from typing import NamedTuple

from batchbus._api.dataset import StreamDataset
from batchbus._errors import Error, OptionError

_GAP = "N/A"  # Stands for a label that no class of boxes has.
_HELD_OUT = re.compile(r"(?<![a-z])(val(id(ation)?)?|dev|test(ing)?|eval(uation)?)(?![a-z])", re.I)


class _Source(NamedTuple):
    name: str
    is_held_out: bool


_sources: "weakref.WeakKeyDictionary[StreamDataset, _Source]" = weakref.WeakKeyDictionary()


def require_alike(dataset: StreamDataset, name: str, has_chosen_labels: bool) -> None:
    """Compare a new source with those that are still open, and then remember it."""
    source = _Source(name, bool(_HELD_OUT.search(name)) and not has_chosen_labels)
    known = {other: each for other, each in list(_sources.items()) if other.is_open}
    known[dataset] = source
    training = {other: each.name for other, each in known.items() if not each.is_held_out}
    for other, each in known.items():
        if each.is_held_out and training and (other is dataset or not source.is_held_out):
            _compare(each.name, _labels(other), training)
    _sources[dataset] = source


def _labels(dataset: StreamDataset) -> dict[str, int]:
    try:
        return {name: label for name, label in dataset.class_to_idx.items() if name != _GAP}
    except (AttributeError, Error):
        return {}  # They have no names, or the stream has gone.


def _compare(name: str, own: dict[str, int], training: dict[StreamDataset, str]) -> None:
    if not own:
        return
    fitting = [each for each in training if own.keys() <= _labels(each).keys()]
    if fitting and not any(own.items() <= _labels(each).items() for each in fitting):
        theirs = _labels(fitting[0])
        shifted = next(each for each in own if own[each] != theirs[each])
        raise OptionError(
            f'the class {shifted!r} has the label {own[shifted]} in "{name}", but '
            f'{theirs[shifted]} in "{training[fitting[0]]}". Pass both the same classes=, which '
            "is the training folder or a file with a class on each line"
        )

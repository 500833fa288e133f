"""Picks a consumer's fields from a batch."""

import itertools
from collections.abc import Mapping, Sequence

from batchbus._batch.nodes import DICT, LIST, TUPLE, Branch, Node, Value
from batchbus._errors import OptionError

_PADDING = "padding"

Fields = Sequence[str | int] | Mapping[str, str | int]


class FieldSelection:
    """Without fields it keeps the batch as it is."""

    def __init__(self, stream: str, fields: Fields | None) -> None:
        self._stream = stream
        self._keys = tuple(fields) if isinstance(fields, Mapping) else ()
        chosen = fields.values() if isinstance(fields, Mapping) else fields or ()
        self.names = list(map(str, chosen))
        # Where the mask goes. A batch's own field of that name comes first.
        self.padding_places: list[int] = []

    def pick(self, root: Node) -> Node:
        if not self.names:
            return root
        found = [_find(root, name) for name in self.names]
        for name, node in zip(self.names, found, strict=True):
            if node is None and name != _PADDING:
                offered = ", ".join(root.labels()) if isinstance(root, Branch) else "none"
                if name in ("masks", "keypoints") and _find(root, "targets.boxes"):
                    offered += ". Instance masks and keypoints are not supported"
                raise OptionError(
                    f'stream "{self._stream}" has no field {name!r}. It has: {offered}'
                )
        self.padding_places = [place for place, node in enumerate(found) if node is None]
        children = [node or Value(None) for node in found]
        return Branch(DICT if self._keys else TUPLE, children, self._keys)


def _find(node: Node, name: str) -> Node | None:
    """A name is a key or a position, or several joined by dots."""
    if not isinstance(node, Branch) or node.per_row:
        return None
    children = dict(zip(node.labels(), node.children, strict=True))
    if node.kind != DICT:
        children |= {str(place): child for place, child in enumerate(node.children)}
    if name in children:
        return children[name]
    for label, child in children.items():
        if name.startswith(label + ".") and (found := _find(child, name[len(label) + 1 :])):
            return found
    return _list_of(name, children)


def _list_of(name: str, fields: Mapping[str, Node]) -> Node | None:
    """A recipe's list comes as the fields name.0, name.1 and so on."""
    if not any(f"{label}.".startswith(f"{name}.0.") for label in fields):
        return None
    names = (f"{name}.{place}" for place in itertools.count())
    items = (fields.get(each) or _list_of(each, fields) for each in names)
    return Branch(LIST, list(filter(None, itertools.takewhile(bool, items))), ())

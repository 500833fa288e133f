"""Picks a consumer's fields from a batch."""

from collections.abc import Mapping, Sequence

from batchbus._batch.nodes import DICT, TUPLE, Branch, Node, Value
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
    return None

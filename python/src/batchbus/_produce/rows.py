"""Finds the rows of a batch, so that consumers can cut it to their own batch sizes.

A batch is n rows if each of its tensors has n first, apart from those in a sequence of n items,
one for each row. A list of n tensors that all have n first could be either; it is what it was in
earlier batches, and otherwise it is taken for n fields.
"""

from collections.abc import Iterator

from batchbus._batch.nodes import LIST, TUPLE, Branch, Node, Stack, Tensor, Value, child_path
from batchbus._protocol.batch_encoding import EncodedBatch


class _NotRows(Exception):
    pass


class RowFinder:
    """Use one for each loader. Under the default collation, only strings come as a list of rows."""

    def __init__(self, collated_by_default: bool, usual_rows: int = 0) -> None:
        self.had_to_guess = False  # For the latest batch.
        self._only_strings = collated_by_default
        self._usual_rows = usual_rows
        self._is_per_row: dict[str, bool] = {}

    def mark(self, root: Node, rows: int | None = None) -> EncodedBatch:
        """Set per_row throughout the batch."""
        reasons = []
        for count in self._counts(root) if rows is None else [rows]:
            learnt: dict[str, bool] = {}
            self.had_to_guess = False
            try:
                marked = self._check(root, count, "batch", learnt)
                if not marked and not _has_axis(root):
                    raise _NotRows("it holds no tensor or list")
            except _NotRows as reason:
                reasons.append(str(reason))
                continue
            for branch in marked:
                branch.per_row = True
            self._is_per_row |= learnt
            return EncodedBatch(root, count, "")
        return EncodedBatch(root, 1, reasons[0] if reasons else "it holds no tensor or list")

    def _counts(self, root: Node) -> list[int]:
        """Return the numbers of rows that it may have, the likeliest first."""
        axes: list[int] = []
        lengths = []
        for path, node in _walk(root, "batch"):
            if isinstance(node, Tensor | Stack):
                axes += node.shape[:1]
            elif isinstance(node, Branch) and _is_sequence(node):
                count = len(node.children)
                if self._is_per_row.get(path):
                    return [count]
                # A pair of tensors that disagree is not two rows.
                if node is not root or count == self._usual_rows or _are_values(node):
                    lengths.append(count)
        counts = axes[:1] + lengths[:3]
        return sorted(dict.fromkeys(counts), key=lambda count: count != self._usual_rows)

    def _check(self, node: Node, rows: int, path: str, learnt: dict[str, bool]) -> list[Branch]:
        """Return the lists of rows in it."""
        if isinstance(node, Tensor | Stack) and node.shape and node.shape[0] != rows:
            raise _NotRows(f"{path} has {node.shape[0]} rows where {rows} were expected")
        if not isinstance(node, Branch):
            return []
        if not _is_sequence(node):
            return self._check_fields(node, rows, path, learnt)
        known = self._is_per_row.get(path)
        if len(node.children) != rows:
            if known:
                raise _NotRows(f"{path} has {len(node.children)} items, not {rows}")
            learnt[path] = False
            return self._check_fields(node, rows, path, learnt)
        if known or _are_values(node):
            return [node]
        if known is False or self._only_strings:
            return self._check_fields(node, rows, path, learnt)
        inside: dict[str, bool] = {}
        try:
            marked = self._check_fields(node, rows, path, inside)
            if not marked and not _has_axis(node):
                raise _NotRows
        except _NotRows:
            learnt[path] = True
            return [node]
        self.had_to_guess = True
        return marked

    def _check_fields(
        self, node: Branch, rows: int, path: str, learnt: dict[str, bool]
    ) -> list[Branch]:
        marked = []
        for number, child in enumerate(node.children):
            marked += self._check(child, rows, child_path(path, node, number), learnt)
        return marked


def _walk(node: Node, path: str) -> Iterator[tuple[str, Node]]:
    yield path, node
    if isinstance(node, Branch):
        for number, child in enumerate(node.children):
            if not isinstance(child, Value):
                yield from _walk(child, child_path(path, node, number))


def _is_sequence(node: Node) -> bool:
    return isinstance(node, Branch) and node.kind in (LIST, TUPLE)


def _are_values(branch: Branch) -> bool:
    return not any(isinstance(child, Branch) or _has_axis(child) for child in branch.children)


def _has_axis(node: Node) -> bool:
    if isinstance(node, Branch):
        return any(map(_has_axis, node.children))
    return not isinstance(node, Value) and bool(node.shape)

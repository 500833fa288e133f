"""Collects the rows of one batch, and makes each field a view or a copy of them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchbus._attachment import Attachment, lock
from batchbus._cursor import RowCursor
from batchbus._pool import Piece


def assemble(
    attachment: Attachment, cursor: RowCursor, fields: list[int], most: int, least: int
) -> list[NDArray[Any]] | None:
    """Return an array for each field, or None if the epoch ends before the least number of rows."""
    pool = attachment.pool
    pieces: list[Piece] = []
    copies: list[NDArray[Any]] = []
    rows = 0
    try:
        while rows < most and (piece := cursor.next(most - rows)) is not None:
            pieces.append(piece)
            rows += piece.end - piece.start
            if copies or not piece.viewable:
                # Memory is short, and the next piece may need this very block.
                copies = copies or [_like(pool.rows[field], most) for field in fields]
                for field, copy in zip(fields, copies, strict=True):
                    _copy(pool.rows[field], pieces, copy[:rows])
                _release(attachment, pieces)
        if rows < least:
            return None
        if copies:
            return [copy[:rows] for copy in copies]
        with lock:
            pool.collect()
            views = [pool.view(field, pieces, rows) for field in fields]
        return [
            _copy(pool.rows[field], pieces, _like(pool.rows[field], rows)) if view is None else view
            for field, view in zip(fields, views, strict=True)
        ]
    finally:
        _release(attachment, pieces)


def _like(source: NDArray[Any], rows: int) -> NDArray[Any]:
    return np.empty((rows, *source.shape[1:]), source.dtype)


def _copy(source: NDArray[Any], pieces: list[Piece], target: NDArray[Any]) -> NDArray[Any]:
    """Fill the end of the target."""
    end = len(target)
    for piece in reversed(pieces):
        start = end - (piece.end - piece.start)
        target[start:end] = source[piece.start : piece.end]
        end = start
    return target


def _release(attachment: Attachment, pieces: list[Piece]) -> None:
    with lock:
        while pieces:
            attachment.leases.release(pieces.pop().block)

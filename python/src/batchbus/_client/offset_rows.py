"""A consumer's offset: the first rows of an epoch are held back, and come at its end."""

import collections

from batchbus._batch.assembly import size_of
from batchbus._batch.row_slice import RowSlice
from batchbus._client.cursor import RowCursor
from batchbus._errors import OptionError

_MAX_HELD_BYTES = 1 << 30


class OffsetRows:
    """The rows of one epoch."""

    def __init__(self, cursor: RowCursor, offset: int) -> None:
        self._cursor = cursor
        self._offset = offset % max(1, cursor.rows_left)
        self._held: collections.deque[RowSlice] = collections.deque()
        self._held_rows = 0

    @property
    def rows_left(self) -> int:
        return self._cursor.rows_left + self._held_rows

    def next(self, wanted: int) -> RowSlice | None:
        if self._offset:
            self._hold_back()
        part = self._cursor.next(wanted)
        if part is None and self._held:
            part = self._held.popleft()
            if part.rows > wanted:
                self._held.appendleft(part.cut(wanted, part.rows))
                part = part.cut(0, wanted)
            self._held_rows -= part.rows
        return part

    def _hold_back(self) -> None:
        cursor, offset, size = self._cursor, self._offset, 0
        self._offset = 0
        while self._held_rows < offset and (part := cursor.next(offset - self._held_rows)):
            try:
                self._held.append(cursor.private_copy(part))
            finally:
                cursor.release([part])
            self._held_rows += part.rows
            size += size_of(self._held[-1].content)
            if size * offset > _MAX_HELD_BYTES * self._held_rows:
                raise OptionError(
                    f"offset={offset} would hold back over 1 GiB. Pass a smaller one: any offset "
                    "under the batch size already changes every batch"
                )

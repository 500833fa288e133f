"""What training frameworks expect to find on a DataLoader."""

from collections.abc import Callable


class DatasetPlaceholder:
    """Stands in for a dataset that lives in another process. It has only a length."""

    def __init__(self, count: Callable[[], int | None]) -> None:
        self._count = count

    def __len__(self) -> int:
        count = self._count()
        if count is None:
            raise TypeError("this stream's producer does not tell how many samples it has")
        return count

    def __bool__(self) -> bool:
        return True


class SamplerPlaceholder(DatasetPlaceholder):
    def set_epoch(self, epoch: int) -> None:
        """Do nothing: the stream shuffles each epoch anew."""

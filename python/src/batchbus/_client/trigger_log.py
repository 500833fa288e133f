"""The triggers that a consumer has had."""

from typing import NamedTuple


class TriggerLog(NamedTuple):
    ends: tuple[int, ...]  # For each, the number of samples that the source had up to its last.
    since_ms: int  # The time of day from which the time to the next one counts.
    first_epoch: int = 0  # The consumer's completed epochs when the last one fired.
    bitmap: bytes = b""  # That one's training set, until the loop asks for the next.
    is_restored: bool = False  # From a checkpoint, and no trigger has been asked for since.

    def end_of(self, number: int) -> int:
        """Return 0 before the first."""
        return self.ends[number] if number >= 0 else 0

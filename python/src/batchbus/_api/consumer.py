"""The loader that users iterate."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal, NoReturn

from batchbus._api import lightning
from batchbus._api.placeholders import DatasetPlaceholder, SamplerPlaceholder
from batchbus._api.recipe_change import RecipeChange
from batchbus._api.triggers import Trigger, TriggerLoop, TriggerPolicy
from batchbus._batch.convert import choose_framework
from batchbus._client import seeding
from batchbus._client.batch_maker import BatchFormat
from batchbus._client.connector import Connector, require_fitting_mask
from batchbus._client.options import Options, check_options
from batchbus._client.reader import Iteration, Reader
from batchbus._client.reader_state import ReaderState
from batchbus._client.selection import parse_subset, parse_weights
from batchbus._client.subscription import Subscription
from batchbus._errors import (
    Error,
    OptionError,
    StreamClosed,
    StreamFailed,
    StreamNotFound,
)
from batchbus._protocol import queries

if TYPE_CHECKING:
    from typing import Self, Unpack


class Consumer:
    """Reads a running stream at its own batch size. Each pass is one epoch, with every sample once.

    A batch is yours: keep it or change it in place, and no other consumer notices.

    Args:
        name: The stream's name. Under `batchbus run`, by default that of its stream.
        batch_size: The rows in a batch. By default the producer's batches, or else 1.
        drop_last: Leave out an epoch's last batch if it is short.
        framework: The kind of tensor. By default "torch" if it is installed, else "numpy".
        fields: A tuple of names gives tuples; a mapping of new name to field gives dicts. By
            default a producer's batch as it is, or the recipe's fields and "label".
        batch_transform: Takes each batch in this process, and returns what the loop gets.
        subset: The numbers of the samples that its epochs have, or the names of their classes.
        shares: On a mixture, how much of its epochs comes from each source.
        epoch_length: On a mixture, the samples in an epoch. By default those of all its sources.
        pin_memory: Have a thread put the next batches into pinned memory, as a DataLoader does.
        device: Where the tensors are: "cpu", "cuda:N", or "cuda" for the GPU that is current at the
            first batch. A thread has the next batches there before they are asked for.
        normalize: Turn uint8 images into float32 in this process: True for the recipe's mean and
            std, or (mean, std).
        shared_view: On a GPU, give the stream's own memory and no copy. Nobody may write to it.
        mixup, cutmix: Mix each row with its neighbour, by a share from Beta(alpha, alpha) for this
            alpha. With both, each batch gets one of them. The labels become probabilities.
        num_classes: The length of those, if it is not the number of the stream's classes.
        pad_value: Fills up rows of unequal shape where batches are joined: a number, or a mapping
            of field to number.
        offset: Move that many rows from the start of each epoch to its end.
        reorder: Shuffle neighbouring batches. True, or a seed other than 0.
        join: In lockstep, if the others are past the join window of an epoch, "wait" for their next
            one, or start with them "now".
        timeout: Seconds to wait for the stream to appear (by default 3) or to return after a crash
            (10), for a server that has gone silent (30; never under 1), and for another rank. It
            does not limit the wait for a batch.
        distributed: Whether the ranks of a torch.distributed job divide each epoch between them.
            By default they do, and a process that is no rank reads alone.
        group, rank, world_size: Form such a group by hand.
    """

    batch_sampler = None

    def __init__(
        self, name: str | None = None, batch_size: int | None = None, **options: Unpack[Options]
    ) -> None:
        check_options(batch_size, options)
        if name is None and (name := os.environ.get("BATCHBUS_STREAM")) is None:
            raise OptionError("name the stream, or start this program with: batchbus run")
        self._open(Connector(name, batch_size, options), choose_framework(options.get("framework")))

    def _open(self, connector: Connector, framework: str) -> None:
        self._connector = connector
        self._format = BatchFormat(framework, bool(connector.options.get("pin_memory")))
        self._dataset: Any = None
        self._recipe_change: RecipeChange | None = None
        self._subscription = Subscription(connector)

    @property
    def _reader(self) -> Reader:
        return self._subscription.reader

    def _read(self, iteration: Iteration) -> Any:
        if not iteration.started and self._recipe_change:
            self._recipe_change.apply(self._subscription.move)
        if not iteration.started and self._connector.draws_each_epoch:
            seeding.draw()
        batch = self._subscription.read(iteration, self._format)
        transform = self._connector.options.get("batch_transform")
        return batch if transform is None else transform(batch)

    def set_recipe(self, recipe: object, *, size: int | None = None) -> None:
        """Use that recipe from this loader's next pass on. Other jobs keep theirs.

        It takes what `load` takes. The order stays shuffled or not, and the checkpoint stays valid.
        """
        if (change := getattr(self, "_recipe_change", None)) is None:
            raise Error(
                "only a loader from load() has a recipe of its own. Under share(), change the "
                "dataset's transform"
            )
        if self._reader.is_closed:
            raise StreamClosed("this consumer is closed. Make a new one")
        change.prepare(recipe, size, self._reader.group.node_ranks)

    def set_subset(self, subset: Iterable[int] | Iterable[str] | None) -> None:
        """From the next epoch on, read only those samples. Other jobs do not notice.

        It takes sample numbers, a truth for each sample, names of classes, or None for all.
        """
        chosen = parse_subset(subset)
        require_fitting_mask(chosen, self._subscription.current_reader().welcome.epoch_info)
        old = self._subscription.next_selection
        self._subscription.select(old._replace(classes=chosen.classes, bitmap=chosen.bitmap))

    def set_weights(self, weights: Iterable[float] | None) -> None:
        """From the next epoch on, draw as many samples as the subset has, with replacement.

        It takes a weight for each sample of the source, also under a subset, or None for none.
        """
        self._subscription.current_reader()
        old = self._subscription.next_selection
        self._subscription.select(old._replace(weights=parse_weights(weights)))

    def triggers(
        self,
        *,
        samples: int | None = None,
        seconds: float | None = None,
        when: Callable[[Any], object] | None = None,
        window: int | None = None,
        limit: int | None = None,
        keep: Literal["newest", "uniform", "by_label", "by_trigger"] = "newest",
        epochs: int = 1,
        start: int = 0,
        timeout: float | None = None,
    ) -> Iterator[Trigger]:
        """Wait for new samples of a growing source, and fix a training set at each trigger.

        Args:
            samples: Fire after each run of exactly that many new samples.
            seconds: Fire after each such time in which some sample has come.
            when: Fire if this says so of the new samples' numbers, whenever more have come.
            window: Train on the samples of the last that many triggers. By default on all.
            limit, keep: Cut a training set to that many samples, and which those are.
            epochs: How many the loop trains on each set. A checkpoint with fewer resumes it.
            start: The samples before that number are in the first set, and fire nothing.
            timeout: End the loop after that many seconds without a trigger. By default never.
        """
        policy = TriggerPolicy(samples, seconds, when, window, limit, keep, epochs, start, timeout)
        return TriggerLoop(self._subscription, policy)

    def stats(self) -> dict[str, Any]:
        """Return its stream's entry in `batchbus ls --json`: rates, waits and the bottleneck."""
        try:
            return queries.stats(self._connector.name)
        except (StreamNotFound, StreamFailed):
            if self._connector.locate is None or self._reader.is_closed:
                raise
        # The job that hosted the stream may have ended. The next read would start it again too.
        return queries.stats(self._connector.locate(self._reader.group.node_ranks))

    def state_dict(self) -> dict[str, Any]:
        """Return its place after the batches that it has handed over. It holds only JSON values."""
        return self._reader.snapshot().to_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass the rest of that state's epoch, at this batch size and world size."""
        reader = self._subscription.current_reader()
        restored = ReaderState.of(state, reader.welcome.epoch_info)
        self._subscription.restore(restored)
        if not reader.job_samples:
            lightning.warn_if_it_ends_early(restored, (self.batch_size or 1) * reader.group.size)

    @property
    def batch_size(self) -> int | None:
        """The rows in a batch; None if they are the producer's, and it does not tell."""
        return self._reader.batch_size

    @property
    def dataset(self) -> Any:
        """It has len(), the stream's samples, and under load also their classes and targets."""
        samples = DatasetPlaceholder(
            lambda: self._reader.job_samples or self._reader.sample_count()
        )
        return samples if self._dataset is None else self._dataset

    @property
    def sampler(self) -> SamplerPlaceholder:
        """It has only len(), this rank's samples, and a set_epoch that nobody needs to call."""
        reader = self._subscription.current_reader()
        samples = reader.sample_count()
        return SamplerPlaceholder(lambda: samples and -(-samples // reader.group.size))

    def __len__(self) -> int:
        """Return the batches in an epoch. It falls as bad samples become known."""
        lightning.adapt()  # It asks for this before all else.
        count = self._subscription.current_reader().batch_count()
        if count is None:
            raise TypeError(f"the length of {self!r} is unknown")
        return count

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Any]:
        """Return one epoch. It starts at its first batch, and that ends an unfinished one."""
        return _EpochIterator(self)

    def close(self) -> None:
        """Leave the stream. Batches that you still hold stay valid."""
        if change := getattr(self, "_recipe_change", None):
            change.discard()
        self._subscription.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise Error("a consumer cannot be copied or pickled. Make one in each process")

    def __repr__(self) -> str:
        return f"batchbus.Consumer({self._connector.name!r}, batch_size={self.batch_size})"


class _EpochIterator:
    def __init__(self, consumer: Consumer) -> None:
        self._consumer = consumer
        self._iteration = Iteration()

    def __iter__(self) -> _EpochIterator:
        return self

    def __len__(self) -> int:
        return len(self._consumer)

    def __next__(self) -> Any:
        return self._consumer._read(self._iteration)

    def __del__(self) -> None:
        self._consumer._reader.abandon(self._iteration)


def open_consumer(
    connector: Connector,
    framework: str,
    dataset: object = None,
    recipe_change: RecipeChange | None = None,
) -> Consumer:
    """Return a consumer whose connector may start its stream."""
    consumer = Consumer.__new__(Consumer)
    consumer._open(connector, framework)
    consumer._dataset, consumer._recipe_change = dataset, recipe_change
    return consumer

"""A Hugging Face Trainer that takes consumers as its datasets, and resumes through their state."""

import itertools
import json
import math
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import transformers
from accelerate.utils import find_batch_size

from batchbus._api.consumer import Consumer
from batchbus._errors import Error, users_frame
from batchbus._produce import loaders
from batchbus._share import delivery, position
from batchbus._share.shared_loader import sharing_of

__all__ = ["Trainer"]

_FILE = "batchbus_state.json"
_OTHER_LENGTH = (
    "the epochs have changed their length, but the Trainer has planned its steps and its learning "
    "rates by the first one. Pass max_steps in place of num_train_epochs"
)


class Trainer(transformers.Trainer):
    """Pass a consumer as any of the datasets. Any other dataset works as usual."""

    _batchbus_loader: Any = None  # The consumer that it trains on.
    _batchbus_state: dict[str, Any] | None = None

    def get_train_dataloader(self) -> Any:
        dataset: object = self.train_dataset
        if not isinstance(dataset, Consumer):
            return super().get_train_dataloader()
        self._batchbus_loader = self._for_ranks(dataset)
        return _TrainerLoader(self._batchbus_loader, None)

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        chosen: Any = self.eval_dataset if eval_dataset is None else eval_dataset
        if isinstance(chosen, str) and isinstance(self.eval_dataset, dict):
            chosen = self.eval_dataset[chosen]
        if not isinstance(chosen, Consumer):
            return super().get_eval_dataloader(eval_dataset)
        return self.get_test_dataloader(chosen)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        if not isinstance(test_dataset, Consumer):
            return super().get_test_dataloader(test_dataset)
        loader = self._for_ranks(test_dataset)
        return loader if _is_prepared(loader) else _TrainerLoader(loader, self.accelerator)

    def _for_ranks(self, consumer: Consumer) -> Any:
        """Divide a shared loader between the ranks, as the Trainer does with its own."""
        sharing = sharing_of(consumer)
        if sharing is None or self.args.world_size == 1 or _is_prepared(consumer):
            return consumer
        own, settings = sharing.own, sharing.settings
        sampler = getattr(own, "sampler", None)
        if (
            settings.asks_for_a_group
            or settings.options.get("distributed") is False
            or loaders.divides(sampler)
        ):
            return consumer
        if loaders.is_plain_data_loader(own) and sharing.yields_own_batches:
            return self.accelerator.prepare(consumer)
        return sharing.as_a_group()

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        loader, state = self._batchbus_loader, self._batchbus_state
        if loader is None or state is None:
            return super().get_resumed_dataloader(dataloader, num_batches)
        if isinstance(dataloader, _BegunEpoch):
            return dataloader
        sharing = sharing_of(self.train_dataset)
        if sharing is not None and _is_prepared(loader):
            if position.is_from_share(state) or not delivery.is_map_style(sharing.own):
                return super().get_resumed_dataloader(loader, num_batches)
            loader = sharing.as_a_group()  # Such a state tells the samples of a group.
        loader.load_state_dict(state)
        return _TrainerLoader(loader, None)

    def set_initial_training_values(self, args: Any, dataloader: Any) -> Any:
        epochs, *rest = super().set_initial_training_values(args, dataloader)
        self._batchbus_epochs = epochs
        # Epochs may get shorter, and then more of them make up max_steps.
        is_open = args.max_steps > 0 and _may_change_length(self._batchbus_loader)
        return max(epochs, args.max_steps) if is_open else epochs, *rest

    def _init_training_state(
        self, max_steps: int, steps_per_epoch: int, _: int, checkpoint: str | None, trial: Any
    ) -> tuple[int, int]:
        """The Trainer finds its place by division, which needs epochs of one length."""
        place = super()._init_training_state(
            max_steps, steps_per_epoch, self._batchbus_epochs, checkpoint, trial
        )
        loader, state = self._batchbus_loader, self._saved_state(checkpoint)
        if state is None or not _may_change_length(loader):
            return place
        if "selection" not in state and not loader._reader.welcome.epoch_info.grows:
            return place
        epochs = self.state.epoch or 0
        return math.ceil(epochs) - bool(state["batches"]), state["batches"]

    def _run_epoch(self, *arguments: Any, **epoch: Any) -> None:
        loader = self._batchbus_loader
        if "steps_in_epoch" in epoch and _may_change_length(loader):
            reader, state = loader._reader, loader._subscription.state
            if reader.welcome.epoch_info.grows or state.selection or state.next_selection:
                begun = epoch["train_dataloader"] = _BegunEpoch(loader)
                if len(begun) != epoch["steps_in_epoch"] and self.args.max_steps <= 0:
                    warnings.warn(_OTHER_LENGTH, stacklevel=users_frame())
                accumulated = self.args.gradient_accumulation_steps
                epoch["steps_in_epoch"] = len(begun)
                epoch["num_update_steps_per_epoch"] = -(-len(begun) // accumulated)
        super()._run_epoch(*arguments, **epoch)  # type: ignore[no-untyped-call]

    def prediction_step(self, model: Any, inputs: Any, *arguments: Any, **keywords: Any) -> Any:
        loss, *rest = super().prediction_step(model, inputs, *arguments, **keywords)
        loader = self.callback_handler.eval_dataloader
        if (
            loss is not None
            and isinstance(loader, _TrainerLoader | Consumer)
            and (rows := find_batch_size(inputs))
        ):
            return _BatchLoss(loss, rows), *rest
        return loss, *rest

    def _save_rng_state(self, output_dir: str) -> None:
        super()._save_rng_state(output_dir)
        if self._batchbus_loader is not None and self.args.should_save:
            Path(output_dir, _FILE).write_text(json.dumps(self._batchbus_loader.state_dict()))

    def _load_optimizer_and_scheduler(self, checkpoint: str | None) -> None:
        super()._load_optimizer_and_scheduler(checkpoint)
        self._batchbus_state = self._saved_state(checkpoint)
        if self._batchbus_state is not None and not _is_prepared(self._batchbus_loader):
            self._batchbus_loader.load_state_dict(self._batchbus_state)

    def _saved_state(self, checkpoint: str | None) -> dict[str, Any] | None:
        if self._batchbus_loader is None or not checkpoint or self.args.ignore_data_skip:
            return None
        try:
            return dict(json.loads(Path(checkpoint, _FILE).read_text()))
        except (OSError, ValueError) as error:
            raise Error(
                f"cannot read {_FILE} in {checkpoint!r}: {error}. "
                "Pass ignore_data_skip=True to start that epoch again"
            ) from None


def _may_change_length(loader: Any) -> bool:
    return loader is not None and sharing_of(loader) is None and bool(loaders.length(loader))


class _BegunEpoch:
    """An epoch whose first batch has come, and whose length is therefore known."""

    def __init__(self, consumer: Consumer) -> None:
        self._rest = iter(consumer)
        self._first = list(itertools.islice(self._rest, 1))
        self._length = consumer._reader.batches_of_latest_pass() or 0

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Any]:
        first, self._first = self._first, []
        return itertools.chain(first, self._rest)


def _is_prepared(loader: object) -> bool:
    return hasattr(loader, "base_dataloader")


class _BatchLoss:
    """The Trainer weighs a loss by its own eval_batch_size, which need not be the batch's."""

    def __init__(self, loss: Any, rows: int) -> None:
        self._loss = loss
        self._rows = rows

    def repeat(self, _: int) -> Any:
        return self._loss.repeat(self._rows)


class _TrainerLoader:
    """What the Trainer expects of Accelerate's loaders: set_epoch, and word of the last step.

    By the remainder, Accelerate cuts the rows that fill up a group's last step from the metrics.
    """

    def __init__(self, consumer: Any, accelerator: Any) -> None:
        self.end_of_dataloader = False
        self.remainder = -1
        self._consumer = consumer
        self._accelerator = accelerator

    def __getattr__(self, name: str) -> Any:
        return getattr(self._consumer, name)

    def __len__(self) -> int:
        return len(self._consumer)

    def set_epoch(self, epoch: int) -> None:
        consumer = self._consumer
        parts = [getattr(consumer, name, None) for name in ("sampler", "batch_sampler", "dataset")]
        for each in [consumer] if _is_prepared(consumer) else parts:
            if set_epoch := getattr(each, "set_epoch", None):
                set_epoch(epoch)

    def __iter__(self) -> Iterator[Any]:
        if self._accelerator is None or self._accelerator.num_processes == 1:
            batches: Iterator[Any] = iter(self._consumer)
            return batches
        return self._flagging_the_last_batch()

    def _flagging_the_last_batch(self) -> Iterator[Any]:
        state, ranks = self._accelerator.gradient_state, self._accelerator.num_processes
        samples, batches = (
            loaders.length(getattr(self._consumer, "dataset", None)),
            iter(self._consumer),
        )
        self.end_of_dataloader, self.remainder = False, -1
        state._add_dataloader(self)
        try:
            following = next(batches, None)
            while (batch := following) is not None:
                following, rows = next(batches, None), (find_batch_size(batch) or 0) * ranks
                if following is None and samples is not None and 0 < samples < rows:
                    self.remainder = samples
                self.end_of_dataloader, samples = following is None, samples and samples - rows
                yield batch
        finally:
            state._remove_dataloader(self)

"""A Hugging Face Trainer that takes consumers as its datasets, and resumes through their state."""

import json
from pathlib import Path
from typing import Any

import transformers

from batchbus._consumer import Consumer
from batchbus._errors import Error

__all__ = ["Trainer"]

_FILE = "batchbus_state.json"


class Trainer(transformers.Trainer):
    """Pass a Consumer as train_dataset or eval_dataset. Any other dataset works as usual."""

    def get_train_dataloader(self) -> Any:
        return self._consumer() or super().get_train_dataloader()

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        chosen: Any = self.eval_dataset if eval_dataset is None else eval_dataset
        if isinstance(chosen, str) and isinstance(self.eval_dataset, dict):
            chosen = self.eval_dataset[chosen]
        return chosen if isinstance(chosen, Consumer) else super().get_eval_dataloader(eval_dataset)

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        return self._consumer() or super().get_resumed_dataloader(dataloader, num_batches)

    def _save_rng_state(self, output_dir: str) -> None:
        super()._save_rng_state(output_dir)
        if (consumer := self._consumer()) and self.args.should_save:
            Path(output_dir, _FILE).write_text(json.dumps(consumer.state_dict()))

    def _load_optimizer_and_scheduler(self, checkpoint: str | None) -> None:
        super()._load_optimizer_and_scheduler(checkpoint)
        if (consumer := self._consumer()) and checkpoint and not self.args.ignore_data_skip:
            try:
                state = json.loads(Path(checkpoint, _FILE).read_text())
            except (OSError, ValueError) as error:
                raise Error(
                    f"cannot read {_FILE} in {checkpoint!r}: {error}. "
                    "Pass ignore_data_skip=True to start that epoch again"
                ) from None
            consumer.load_state_dict(state)

    def _consumer(self) -> Consumer | None:
        dataset: object = self.train_dataset
        return dataset if isinstance(dataset, Consumer) else None

"""The Hugging Face Trainer's scenarios, which run in one process and on two ranks."""

import sides
import torch
import transformers
from sides import Numbers, scenario
from torch.utils.data import DataLoader

import batchbus.huggingface


class Model(torch.nn.Module):
    def __init__(self, share):
        super().__init__()
        torch.manual_seed(1)
        self.layer, self.share, self.batches = torch.nn.Linear(1, 1), share, []

    def forward(self, x, labels, index, pid):
        self.share.note_makers(pid)
        if self.training:
            self.batches.append(index.tolist())
        logits = self.layer(x)
        return {"loss": (logits - labels).square().mean(), "logits": logits}


def arguments(share, **options):
    usual = {
        "per_device_train_batch_size": 4,
        "per_device_eval_batch_size": 64,
        "num_train_epochs": 2,
        "learning_rate": 0.05,
        "warmup_steps": 2,
        "logging_steps": 1,
        "save_strategy": "no",
        "use_cpu": True,
        "report_to": "none",
        "disable_tqdm": True,
    }
    return transformers.TrainingArguments(sides.FOLDER / share.label, **usual | options)


def trainer_on(share, settings, dataset=None, shuffle=False, **options):
    """Without share it is the plain Trainer on the plain dataset."""
    if not share.is_on:
        return transformers.Trainer(Model(share), settings, train_dataset=dataset, **options)
    loader = None if dataset is None else share(DataLoader(dataset, 4, shuffle))
    return batchbus.huggingface.Trainer(Model(share), settings, train_dataset=loader, **options)


def subclass_on(share, settings, dataset):
    class Trainer(transformers.Trainer):
        def get_train_dataloader(self):
            return share(super().get_train_dataloader())

    return Trainer(Model(share), settings, train_dataset=dataset)


def train(trainer, checkpoint=None):
    steps = trainer.train(checkpoint).global_step
    logs = [log for log in trainer.state.log_history if "learning_rate" in log]
    return {
        "steps": steps,
        "rates": [log["learning_rate"] for log in logs],
        "epochs": [log["epoch"] for log in logs],
        "losses": [log["loss"] for log in logs],
        "batches": trainer.model.batches,
    }


@scenario
def trainer_in_order(share):
    settings = arguments(share, gradient_accumulation_steps=3, train_sampling_strategy="sequential")
    return train(trainer_on(share, settings, Numbers(50)))


@scenario(
    ours=lambda share, settings, dataset: trainer_on(share, settings, dataset, shuffle=True),
    subclass=subclass_on,
)
def trainer_shuffled(share, make):
    return train(make(share, arguments(share, gradient_accumulation_steps=3), Numbers(50)))


@scenario
def trainer_metrics(share):
    def metrics(result):
        return {"rows": len(result.predictions), "labels": float(result.label_ids.sum())}

    def steady(figures):
        return {k: v for k, v in figures.items() if not k.endswith(("time", "_per_second"))}

    data = share(DataLoader(Numbers(65), 64)) if share.is_on else Numbers(65)
    trainer = trainer_on(share, arguments(share), eval_dataset=data, compute_metrics=metrics)
    evaluated, predicted = trainer.evaluate(), trainer.predict(data)
    return {
        "evaluate": steady(evaluated),
        "predict": steady(predicted.metrics),
        "predictions": predicted.predictions.tolist(),
    }

"""What the examples share: jobs in processes of their own, a training loop, and a score."""

import multiprocessing
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import torch
from torch import nn

import batchbus


def run(job: Callable[[str], float], names: Sequence[str]) -> None:
    """Run the job for each name at once, and print the accuracy that each returns."""
    threads = max(1, len(os.sched_getaffinity(0)) // len(names))
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch._dynamo"])  # An optimiser would import it in each job.
    with ProcessPoolExecutor(len(names), context, torch.set_num_threads, (threads,)) as pool:
        for name, result in zip(names, pool.map(job, names), strict=True):
            print(f"{name}: accuracy {result:.3f}", flush=True)


def fit(model: nn.Module, loader: batchbus.Consumer, epochs: int, rate: float) -> None:
    optimiser = torch.optim.AdamW(model.train().parameters(), rate)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, epochs * len(loader))
    for _ in range(epochs):
        for inputs, labels in loader:
            optimiser.zero_grad()
            loss: Any = nn.functional.cross_entropy(model(inputs), labels)
            loss.backward()
            optimiser.step()
            schedule.step()


@torch.no_grad()
def accuracy(model: nn.Module, loader: batchbus.Consumer) -> float:
    model.eval()
    hits = torch.cat([model(inputs).argmax(1) == labels for inputs, labels in loader])
    return hits.float().mean().item()

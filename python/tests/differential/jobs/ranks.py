"""One of two ranks: plain torch.distributed, Accelerate and the Trainer."""

import datetime
import os

import accelerate
import samples
import sides
import torch
import webdataset
from accelerate.state import AcceleratorState, GradientState
from sides import Numbers, scenario
from torch.utils.data import DataLoader, DistributedSampler, IterableDataset, Sampler


class Strided(Sampler):
    def __init__(self, count):
        self.indices = range(count)[torch.distributed.get_rank() :: 2]

    def __len__(self):
        return len(self.indices)

    def __iter__(self):
        return iter(self.indices)


@scenario(
    strided=lambda data: {"sampler": Strided(len(data))},
    peers=lambda data: {"sampler": DistributedSampler(data, num_replicas=1, rank=0)},
    drop_last=lambda data: {"sampler": DistributedSampler(data, drop_last=True)},
    none=lambda data: {},
    shuffle=lambda data: {"shuffle": True},
)
def sampler(share, options_for):
    data = Numbers(61)
    loader, epochs = share(DataLoader(data, 4, **options_for(data))), []
    for epoch in range(2):
        if hasattr(loader.sampler, "set_epoch"):
            loader.sampler.set_epoch(epoch)
        epochs.append(share.numbers(loader))
    return {"length": len(loader), "epochs": epochs}


@scenario
def shards_by_node(share):
    dataset = webdataset.WebDataset(
        samples.shards(sides.FOLDER), shardshuffle=False, nodesplitter=webdataset.split_by_node
    )
    rows = dataset.map(lambda row: {"index": int(row["cls"]), "pid": os.getpid()})
    loader = share(DataLoader(rows, 4))
    return [share.numbers(loader) for _ in range(2)]


def new_accelerator(**options):
    AcceleratorState._reset_state()
    GradientState._reset_state()
    return accelerate.Accelerator(cpu=True, **options)


def unchanged(loader):
    return loader


# What a script calls on its loader before prepare, and what after it.
ORDERS = {
    "share_first": lambda share: (share, unchanged),
    "prepare_first": lambda share: (unchanged, share),
}


@scenario(**ORDERS)
def accelerate_training(share, order):
    before, after = order(share)
    accelerator = new_accelerator(gradient_accumulation_steps=4)
    accelerate.utils.set_seed(1)
    model = torch.nn.Linear(1, 1)
    optimizer = torch.optim.SGD(model.parameters(), 0.3)
    loader = before(DataLoader(Numbers(80), 4, shuffle=True))
    lengths = [len(loader)]
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, total_iters=len(loader))
    model, optimizer, loader, schedule = accelerator.prepare(model, optimizer, loader, schedule)
    loader = after(loader)
    lengths.append(len(loader))
    steps = []
    for _ in range(2):
        for batch in loader:
            with accelerator.accumulate(model):
                loss = (model(batch["x"]) - batch["labels"]).square().mean()
                accelerator.backward(loss)
                optimizer.step()
                schedule.step()
                optimizer.zero_grad()
            step = {"synced": accelerator.sync_gradients, "rate": schedule.get_last_lr()[0]}
            steps.append(step | {"loss": loss.item(), "rows": share.numbers([batch])[0]})
    return {"lengths": lengths, "steps": steps}


@scenario(**ORDERS)
def accelerate_evaluation(share, order):
    before, after = order(share)
    accelerator = new_accelerator()
    loader = after(accelerator.prepare(before(DataLoader(Numbers(101), 8))))
    gathered = share.numbers(accelerator.gather_for_metrics(batch) for batch in loader)
    rest = accelerator.skip_first_batches(loader, 3)
    return {"gathered": gathered, "rest": share.numbers(rest), "next": share.numbers(loader)}


class Counting(IterableDataset):
    def __iter__(self):
        return map(Numbers(37).__getitem__, range(37))


@scenario(**ORDERS)
def accelerate_iterable(share, order):
    before, after = order(share)
    accelerator = new_accelerator()
    loader = after(accelerator.prepare(before(DataLoader(Counting(), 4))))
    return share.numbers(accelerator.gather_for_metrics(batch) for batch in loader)


def write_shards():
    samples.write_shards(sides.FOLDER)


import trainers  # noqa: E402, F401  Its scenarios come last, as a Trainer sets variables of Accelerate.

torch.distributed.init_process_group("gloo", timeout=datetime.timedelta(seconds=sides.DEADLINE_S))
sides.once(write_shards)
sides.main()

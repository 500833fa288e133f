"""Hugging Face's collators, streaming datasets and Trainer, in one process."""

import itertools
import json
import os

import datasets
import sides
import torch
import trainers
import transformers
from samples import bert_tokenizer, gpt2_tokenizer, sentence
from sides import describe, scenario
from torch.utils.data import DataLoader


@scenario
def masking(share):
    tokenizer, jobs = bert_tokenizer(), []
    rows = [dict(tokenizer(sentence(index, 50))) for index in range(64)]
    for probability in 0.15, 0.5:
        collator = transformers.DataCollatorForLanguageModeling(
            tokenizer, mlm_probability=probability
        )
        batches = share.epoch(share(DataLoader(rows, 16, shuffle=True, collate_fn=collator)))
        ids, labels = (torch.cat([b[key] for b in batches]) for key in ("input_ids", "labels"))
        jobs.append(
            {
                "masked": float((labels != -100).sum() / (64 * 50)),
                "texts": sorted(torch.where(labels == -100, ids, labels).tolist()),
                "types": [type(batch).__name__ for batch in batches],
            }
        )
    return jobs


class Tokenize:
    def __init__(self, tokenizer):
        self.tokenizer = tokenizer

    def __call__(self, texts):
        return self.tokenizer(texts, padding=True, return_tensors="pt")


@scenario
def two_tokenizers(share):
    texts = [sentence(index, 1 + index % 7) for index in range(20)]
    collators = Tokenize(bert_tokenizer()), Tokenize(gpt2_tokenizer())
    loaders = (share(DataLoader(texts, 8, collate_fn=collator)) for collator in collators)
    return [[describe(batch.to("cpu")) for batch in share.epoch(loader)] for loader in loaders]


@scenario(
    whole={},
    split={"split_rows": True},
    split_and_padded={"split_rows": True, "pad_value": 0},
)
def left_padding(share, options):
    tokenizer, jobs = bert_tokenizer(padding_side="left"), []
    rows = [dict(tokenizer(sentence(index, 1 + index // 5 + index % 3))) for index in range(70)]
    collator = transformers.DataCollatorWithPadding(tokenizer)
    for size in 8, 32:
        batches = share.epoch(share(DataLoader(rows, size, collate_fn=collator), **options))
        jobs.append([{key: value.tolist() for key, value in batch.items()} for batch in batches])
    return jobs


def write_lines():
    for shard in range(4):
        rows = ({"index": n, "x": [n / 40], "labels": [n / 20]} for n in range(shard, 40, 4))
        (sides.FOLDER / f"part-{shard}.jsonl").write_text("\n".join(map(json.dumps, rows)))


def streaming():
    files = str(sides.FOLDER / "part-*.jsonl")
    dataset = datasets.load_dataset("json", data_files=files, split="train", streaming=True)
    marked = dataset.shuffle(seed=1, buffer_size=8).map(lambda _: {"pid": os.getpid()})
    return marked.with_format("torch")


@scenario
def streaming_epochs(share):
    """The dataset keeps its epoch in shared memory, which a fork does not copy."""
    moving, staying = share(DataLoader(streaming(), 4)), share(DataLoader(streaming(), 4))
    epochs = []
    for epoch in range(2):
        moving.dataset.set_epoch(epoch)
        epochs.append(share.numbers(moving))
    return [*epochs, share.numbers(staying)]


@scenario
def streaming_resumed(share):
    stopped, resumed = (DataLoader(streaming(), 4) for _ in range(2))
    stopped.dataset.set_epoch(1)
    stopped = share(stopped)
    before = share.numbers(itertools.islice(stopped, 6))
    if share.is_on:
        state = json.dumps(stopped.state_dict())
        stopped.close()
    resumed = share(resumed)
    resumed.dataset.set_epoch(1)
    if share.is_on:
        resumed.load_state_dict(json.loads(state))
    after = share.numbers(resumed if share.is_on else itertools.islice(resumed, 6, None))
    resumed.dataset.set_epoch(2)
    return [before, after, share.numbers(resumed)]


@scenario(ours=trainers.trainer_on, subclass=trainers.subclass_on)
def trainer_streaming(share, make):
    settings = trainers.arguments(share, max_steps=16, save_strategy="steps", save_steps=6)
    whole = trainers.train(make(share, settings, streaming()))
    checkpoint = str(sides.FOLDER / share.label / "checkpoint-6")
    resumed = trainers.train(make(share, settings, streaming()), checkpoint)
    return {"whole": whole, "resumed": resumed}


write_lines()
sides.main()

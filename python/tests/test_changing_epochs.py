"""Frameworks that count steps follow epochs that change their length, and resume them."""

import collections

import pytest
import torch

import batchbus
from sources import png

pytestmark = [pytest.mark.usefixtures("stops_streams"), pytest.mark.timeout(200)]

SUBSETS = [[*range(16)], [*range(8, 50)], [*range(7)], [*range(50)], [0]]


def add(folder, numbers):
    (folder / "a").mkdir(parents=True, exist_ok=True)
    for number in numbers:
        (folder / f"a/{number:03}.png").write_bytes(png(number))
    return folder


def load(source, **options):
    return batchbus.load(source, "cifar-eval", 4, fields={"index": "index"}, size=4, **options)


def fit(train, val=None, start=None, end=None, folder=None, checkpoint=None, epochs=4, **options):
    """Return the sorted samples of each epoch of training, and of validation."""
    import lightning

    seen = collections.defaultdict(list), collections.defaultdict(list)

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.ones(1))

        def training_step(self, batch):
            seen[0][self.current_epoch] += batch["index"].tolist()
            return self.weight.sum()

        def validation_step(self, batch):
            if not self.trainer.sanity_checking:
                seen[1][self.current_epoch] += batch["index"].tolist()

        def on_train_epoch_start(self):
            start and start(self.current_epoch)

        def on_train_epoch_end(self):
            end and end(self.current_epoch + 1)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    saver = lightning.pytorch.callbacks.ModelCheckpoint
    savers = [saver(folder, "{epoch}", save_top_k=-1)]
    savers.append(saver(folder, "{step}", save_top_k=-1, every_n_train_steps=12))
    trainer = lightning.Trainer(
        max_epochs=epochs,
        accelerator="cpu",
        logger=False,
        enable_checkpointing=bool(folder),
        callbacks=savers if folder else [],
        limit_val_batches=1.0 if val else 0,
        **options,
    )
    trainer.fit(Model(), train, val, ckpt_path=checkpoint)
    return [[sorted(samples) for samples in stage.values()] for stage in seen]


@pytest.mark.parametrize("hook", ["start", "end"])
def test_lightning_trains_and_validates_on_each_subset_and_resumes(tmp_path, hook):
    photos = add(tmp_path / "photos", range(50))

    def run(**options):
        with load(photos, subset=SUBSETS[0]) as train, load(photos, subset=SUBSETS[0]) as val:

            def choose(epoch):
                train.set_subset(SUBSETS[epoch])
                val.set_subset(SUBSETS[epoch])

            return fit(train, val, **{hook: choose}, **options)

    assert run(folder=tmp_path) == [SUBSETS[:4]] * 2
    assert run(checkpoint=tmp_path / "epoch=0.ckpt")[0] == SUBSETS[1:4]
    assert run(checkpoint=tmp_path / "step=12.ckpt")[0] == [SUBSETS[1][32:], *SUBSETS[2:4]]


def test_lightning_follows_a_growing_source(tmp_path):
    loader = load(photos := add(tmp_path / "photos", range(10)), rescan=True)
    seen, _ = fit(loader, end=lambda epoch: add(photos, range(10 * epoch, 10 * epoch + 10)))
    assert seen == [[*range(size)] for size in (10, 20, 30, 40)]


def test_lightning_keeps_the_place_in_a_mixture_and_fine_tunes_on_other_data(tmp_path):
    sources = {add(tmp_path / "x", range(32)): 1, add(tmp_path / "y", range(2)): 1}
    seen, checkpoint = [], tmp_path / "epoch=1.ckpt"
    for options in {"epochs": 2, "folder": tmp_path}, {"checkpoint": checkpoint}:
        with load(sources, epoch_length=16, shuffle=True, seed=1) as loader:
            seen += [n for epoch in fit(loader, **options)[0] for n in epoch if n < 32]
    assert sorted(seen) == [*range(32)]
    with pytest.warns(UserWarning, match="the loader starts afresh"):
        assert fit(load(tmp_path / "y"), checkpoint=checkpoint)[0] == [[0, 1]] * 2


def test_the_hugging_face_trainer_trains_on_each_subset_and_resumes(tmp_path):
    import transformers

    from batchbus.huggingface import Trainer

    photos = add(tmp_path / "photos", range(50))

    def train(checkpoint=None, **options):
        seen = collections.defaultdict(list)

        class Model(torch.nn.Linear):
            def forward(self, index):
                seen[int(trainer.state.epoch)] += index.tolist()
                return {"loss": super().forward(index[:, None] / 50).mean()}

        class Chooser(transformers.TrainerCallback):
            def on_epoch_begin(self, args, state, control, **_):
                loader.set_subset(SUBSETS[int(state.epoch)])

        arguments = transformers.TrainingArguments(
            tmp_path, gradient_accumulation_steps=2, save_steps=2, use_cpu=True, **options
        )
        with load(photos) as loader:
            trainer = Trainer(Model(1, 1), arguments, train_dataset=loader, callbacks=[Chooser()])
            trainer.train(checkpoint and str(tmp_path / f"checkpoint-{checkpoint}"))
        return [*seen.values()]

    assert train(max_steps=16) == SUBSETS[:4]
    assert train(8, max_steps=16) == SUBSETS[2:4]
    assert train(4, max_steps=16) == [SUBSETS[1][16:], *SUBSETS[2:4]]
    with pytest.warns(UserWarning, match="Pass max_steps"):
        assert train(num_train_epochs=3) == SUBSETS[:3]

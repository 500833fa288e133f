"""Real training frameworks take a consumer where they take a DataLoader."""

import json

import pytest
import torch
from torch.utils.data import DataLoader

import batchbus
from processes import status_of

pytestmark = [pytest.mark.usefixtures("stops_streams"), pytest.mark.timeout(200)]

LIGHTNING = """
import json, os, pathlib, sys, lightning, torch, batchbus
from torch.utils.data import DataLoader, default_collate

class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        torch.manual_seed(1)
        self.layer, self.seen = torch.nn.Linear(1, 1), {}

    def loss(self, batch, stage):
        x, y, index = batch
        self.seen.setdefault(f"{stage} {self.current_epoch}", []).extend(index.tolist())
        return ((self.layer(x) - y) ** 2).mean()

    def training_step(self, batch):
        return self.loss(batch, "train")

    def validation_step(self, batch):
        self.log("val", self.loss(batch, "sanity" if self.trainer.sanity_checking else "val"))

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.3)

def loader(name, count, shuffle):
    rows = [(torch.tensor([i / count]), torch.tensor([2 * i / count]), i) for i in range(count)]
    collate = None if kind == "indexed" else lambda rows: default_collate(rows)
    own = DataLoader(rows, 4, shuffle, collate_fn=collate)
    return batchbus.share(own, name, stall_timeout=1000)

kind, devices = sys.argv[1], int(sys.argv[2])
other_job = devices == 1 and os.fork()  # A second start would import for seconds.
output = pathlib.Path(sys.argv[3], f"job{int(bool(other_job))}")
model = Model()
first_steps = 52 // devices - 7 * (kind == "indexed")  # A sequential source resumes between epochs.
for steps, checkpoint in (first_steps, None), (-1, f"{output}.ckpt"):
    saver = lightning.pytorch.callbacks.ModelCheckpoint(
        output.parent, output.name, every_n_train_steps=first_steps, enable_version_counter=False
    )
    trainer = lightning.Trainer(
        max_epochs=3,
        max_steps=steps,
        accelerator="cpu",
        devices=devices,
        callbacks=[saver],
        logger=False,
    )
    with loader("train", 102, True) as train, loader("val", 30, False) as val:
        trainer.fit(model, train, val, ckpt_path=checkpoint)
report = {"loss": float(trainer.callback_metrics["val"]), **model.seen}
output.with_suffix(f".{trainer.global_rank}").write_text(json.dumps(report))
assert not other_job or os.waitpid(other_job, 0)[1] == 0
"""


@pytest.mark.parametrize(("kind", "devices"), [("indexed", 1), ("sequential", 1), ("indexed", 2)])
def test_lightning_trains_validates_and_resumes(script, tmp_path, kind, devices):
    outputs = [tmp_path / f"job{number}" for number in range(2 // devices)]
    env = {"GLOO_SOCKET_IFNAME": "lo", "MASTER_ADDR": "127.0.0.1"}
    job = script(LIGHTNING, kind, devices, tmp_path, env=env)
    assert job.process.wait(150) == 0, job.output
    for output in outputs:
        ranks = [json.loads(output.with_suffix(f".{rank}").read_text()) for rank in range(devices)]
        assert len(ranks[0]["sanity 0"]) == 8
        assert ranks[0]["loss"] < 0.05
        for epoch in range(3):
            assert sorted(i for rank in ranks for i in rank[f"train {epoch}"]) == [*range(102)]
        assert sorted(index for rank in ranks for index in rank["val 2"]) == [*range(30)]


def test_the_hugging_face_trainer_accumulates_gradients_as_on_its_own_loader(tmp_path):
    import transformers

    tokenizer = transformers.BertTokenizer({"[PAD]": 0, "[UNK]": 1, "a": 2, "b": 3})
    rows = [{"input_ids": [2 + i % 2] * (1 + i % 7), "labels": i % 2} for i in range(50)]
    own = DataLoader(rows, 4, collate_fn=transformers.DataCollatorWithPadding(tokenizer))
    config = transformers.BertConfig(
        vocab_size=4,
        hidden_size=8,
        num_hidden_layers=1,
        num_attention_heads=1,
        intermediate_size=8,
        hidden_dropout_prob=0,
        attention_probs_dropout_prob=0,
    )
    arguments = transformers.TrainingArguments(
        tmp_path,
        num_train_epochs=3,
        gradient_accumulation_steps=5,
        learning_rate=0.02,
        use_cpu=True,
        report_to="none",
    )

    def train(loader):
        class Trainer(transformers.Trainer):
            def get_train_dataloader(self):
                return loader

        torch.manual_seed(1)
        trainer = Trainer(transformers.BertForSequenceClassification(config), arguments)
        result = trainer.train()
        return result.global_step, result.training_loss

    with batchbus.share(own, "s") as shared:
        assert isinstance(next(iter(shared)), transformers.BatchEncoding)
        assert train(shared) == train(own)


def test_the_hugging_face_trainer_resumes_in_the_middle_of_an_epoch(tmp_path):
    import transformers

    from batchbus.huggingface import Trainer

    class Model(torch.nn.Linear):
        def forward(self, index):
            seen.extend(index.tolist() if self.training else [])
            return {"loss": super().forward(index[:, None] / 50).square().mean()}

    def train(name, checkpoint):
        rows = [{"index": index} for index in range(50)]
        arguments = transformers.TrainingArguments(
            tmp_path,
            num_train_epochs=3,
            gradient_accumulation_steps=2,
            save_steps=10,
            eval_strategy="epoch",
            use_cpu=True,
            report_to="none",
        )
        data = batchbus.share(DataLoader(rows, 4, shuffle=True), name)
        val = batchbus.share(DataLoader(rows, 8), "val")
        trainer = Trainer(Model(1, 1), arguments, train_dataset=data, eval_dataset=val)
        assert trainer.train(checkpoint).global_step == 21

    seen = []
    train("first", None)
    del seen[50 + 3 * 8 :]  # What came after step 10 is lost.
    train("fresh", str(tmp_path / "checkpoint-10"))
    assert [sorted(seen[start : start + 50]) for start in (0, 50, 100)] == [[*range(50)]] * 3
    assert len(seen) == 150


def test_timms_mixup_writes_in_place_and_no_other_job_notices(serve, swatches):
    import timm

    serve(swatches.folder, "--size", 64, "--seed", 1)
    model = timm.create_model("test_resnet", num_classes=5)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    mixup = timm.data.Mixup(mixup_alpha=0.8, cutmix_alpha=1.0, num_classes=5)
    mixing, watching = (batchbus.Consumer("s", 16, drop_last=True) for _ in range(2))
    assert (len(mixing.dataset), len(mixing.sampler), mixing.batch_sampler) == (203, 203, None)
    changed = 0
    for (images, labels), (watched, _) in zip(mixing, watching, strict=True):
        before = images.clone()
        mixed, targets = mixup(images, labels)
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(mixed), targets).backward()
        optimizer.step()
        assert torch.equal(watched, before)
        changed += not torch.equal(images, before)
    assert changed >= len(mixing) // 2


def test_an_optuna_study_over_several_processes_shares_one_loader(script):
    program = """
    import json, multiprocessing, optuna, torch, batchbus
    from optuna.storages.journal import JournalFileBackend, JournalStorage

    rows = [(torch.tensor([i / 200]), torch.tensor([i / 100])) for i in range(200)]

    def objective(trial):
        own = torch.utils.data.DataLoader(rows, trial.suggest_int("size", 4, 20), shuffle=True)
        model = torch.nn.Linear(1, 1)
        optimizer = torch.optim.SGD(model.parameters(), trial.suggest_float("lr", 0.1, 0.4))
        loader = batchbus.share(own, "train", stall_timeout=1000)
        for epoch in range(4):
            count = 0
            for x, y in loader:
                loss = ((model(x) - y) ** 2).mean()
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                count += len(x)
                if trial.number % 3 == 1 and epoch == 1:
                    raise optuna.TrialPruned
            assert count == 200
        return loss.item()

    def study():
        storage = JournalStorage(JournalFileBackend(__file__ + ".journal"))
        return optuna.create_study(study_name="s", storage=storage, load_if_exists=True)

    def work(_):
        study().optimize(objective, n_trials=3)

    study()
    with multiprocessing.get_context("fork").Pool(3) as pool:
        pool.map(work, range(3), 1)
    print(json.dumps([[t.state.name for t in study().trials], study().best_value]))
    """
    states, best = script(program).result()
    assert states == ["COMPLETE", "PRUNED", "COMPLETE"] * 3
    assert best < 0.01
    assert status_of("train")["prepared"] < 6 * 4 * 200

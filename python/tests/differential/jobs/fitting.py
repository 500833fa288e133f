"""Lightning on two devices. It starts the second rank itself, in the first scenario's fit."""

import lightning
import sides
import torch
from sides import Numbers, scenario
from torch.utils.data import DataLoader


class Model(lightning.LightningModule):
    def __init__(self, share, total_steps=None):
        super().__init__()
        torch.manual_seed(1)
        self.layer, self.share, self.total_steps = torch.nn.Linear(1, 1), share, total_steps
        self.batches, self.rates = {}, []

    def loss(self, batch, stage):
        self.share.note_makers(batch["pid"])
        self.batches.setdefault(f"{stage} {self.current_epoch}", []).append(batch["index"].tolist())
        return (self.layer(batch["x"]) - batch["labels"]).square().mean()

    def training_step(self, batch):
        self.rates.append(self.lr_schedulers().get_last_lr()[0])
        return self.loss(batch, "train")

    def validation_step(self, batch):
        loss = self.loss(batch, "sanity" if self.trainer.sanity_checking else "val")
        self.log("val", loss, sync_dist=True, batch_size=len(batch["x"]))

    def predict_step(self, batch):
        self.loss(batch, "predict")
        return self.layer(batch["x"]).flatten().tolist()

    def configure_optimizers(self):
        optimizer = torch.optim.SGD(self.parameters(), 0.3)
        steps = self.total_steps or self.trainer.estimated_stepping_batches
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, total_iters=steps)
        return [optimizer], [{"scheduler": schedule, "interval": "step"}]


class ModelWithLoaders(Model):
    def train_dataloader(self):
        return self.share(DataLoader(Numbers(61), 4, shuffle=True))

    def val_dataloader(self):
        return self.share(DataLoader(Numbers(31), batch_size=4))

    predict_dataloader = val_dataloader


def fit_validate_and_predict(model, train=None, val=None):
    trainer = lightning.Trainer(
        max_epochs=2,
        accelerator="cpu",
        devices=2,
        strategy="ddp",
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    trainer.fit(model, train, val)
    return {
        "steps": trainer.global_step,
        "validated": trainer.validate(model, val, verbose=False),
        "predicted": trainer.predict(model, val),
        "rates": model.rates,
        "batches": model.batches,
    }


@scenario
def loaders_passed(share):
    train, val = share(DataLoader(Numbers(61), 4, shuffle=True)), share(DataLoader(Numbers(31), 4))
    length = len(train)
    return fit_validate_and_predict(Model(share, length), train, val) | {"length": length}


@scenario
def loaders_from_hooks(share):
    return fit_validate_and_predict(ModelWithLoaders(share))


sides.main()

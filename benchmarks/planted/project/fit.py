"""Lightning."""

import lightning
import torch

from common import start
from model import Counting, Model


class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.model = Model(start()["width"])

    def training_step(self, tokens):
        loss = self.model(tokens)
        self.log("train_loss", loss, prog_bar=True)
        return loss

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters())


trainer = lightning.Trainer(max_epochs=1, accelerator="cpu", callbacks=[])
trainer.fit(Module(), torch.utils.data.DataLoader(Counting(), batch_size=16))

import lightning as L
import torch
from pytorch_lightning import seed_everything
from torch.utils.data import DataLoader, TensorDataset

seed_everything(0)
loader = DataLoader(TensorDataset(torch.ones(2, 2), torch.ones(2, 1)), batch_size=2)


class Data(L.LightningDataModule):
    def __init__(self):
        super().__init__()

    def setup(self, stage):
        self.rows = TensorDataset(torch.ones(2, 2), torch.ones(2, 1))

    def train_dataloader(self):
        return DataLoader(self.rows)

    def val_dataloader(self):
        return DataLoader(self.rows)


class Regressor(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer, self.automatic_optimization = torch.nn.Linear(2, 1), False

    def forward(self, x):
        return self.layer(x)

    def training_step(self, batch, index):
        self.manual_backward((self(batch[0]) - batch[1]).sum())
        self.optimizers().step()

    def validation_step(self, batch, index):
        self.log("error", self(batch[0]).sum() + torch.ones((), device=self.device))

    def test_step(self, batch):
        self.seen = batch[1]

    def on_train_epoch_end(self):
        self.weight = self.layer.weight.detach()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())


class Watcher(L.Callback):
    def on_validation_epoch_end(self, trainer, module):
        self.bias = module.layer.bias


model = Regressor()
trainer = L.Trainer(max_epochs=1, devices=1, callbacks=[Watcher()], enable_progress_bar=False, logger=False)
trainer.fit(model, datamodule=Data())
after = model.device
loaded = Regressor.load_from_checkpoint(trainer.checkpoint_callback.best_model_path)
trainer.validate(model, loader), trainer.test(model, loader)
predictions = trainer.predict(model, DataLoader(torch.ones(2, 2)))
trainer.save_checkpoint("last.ckpt")
on_cpu = Regressor.load_from_checkpoint("last.ckpt")

fabric = L.Fabric(devices=1)
layer = torch.nn.Linear(2, 1)
layer, optimizer = fabric.setup(layer, torch.optim.SGD(layer.parameters()))
other = fabric.setup_optimizers(torch.optim.SGD(layer.parameters()))
for x, y in fabric.setup_dataloaders(loader):
    fabric.backward((layer(x) - y).sum())
sent, gathered = fabric.to_device(torch.ones(1)), fabric.all_gather(torch.ones(1, device=fabric.device))

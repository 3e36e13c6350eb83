"""Train a small network on handwritten digits with Lightning.

    pip install lightning
    python with_lightning.py
    launch --script with_lightning.py --topology er --p 0.7 --byz 2 --rule tm --attack sign-flip

Without the lines that name `byzmesh` or `mesh`, this is a plain Lightning script.
"""

import argparse

import lightning
import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import byzmesh

mesh = byzmesh.join()


class Classifier(lightning.LightningModule):
    def __init__(self, lr):
        super().__init__()
        self.lr = lr
        self.layers = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Dropout(0.1), nn.Linear(128, 10))

    def training_step(self, batch, index):
        x, y = batch
        return nn.functional.cross_entropy(self.layers(x), y)

    def validation_step(self, batch, index):
        x, y = batch
        scores = self.layers(x)
        self.log("test_accuracy", (scores.argmax(1) == y).float().mean(), prog_bar=True)
        self.log("test_loss", nn.functional.cross_entropy(scores, y))

    def on_validation_end(self):
        print(f"epoch {self.current_epoch + 1}: test accuracy {self.trainer.callback_metrics['test_accuracy']:.1%}")
        mesh.log(**self.trainer.callback_metrics)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), self.lr, momentum=0.9)


def digits():
    """The 1,797 images of 8 by 8 pixels that come with scikit-learn. Every fifth is for testing."""
    x, y = map(torch.tensor, load_digits(return_X_y=True))
    x, is_test = x.float() / 16, torch.arange(len(y)) % 5 == 4
    return TensorDataset(x[~is_test], y[~is_test]), TensorDataset(x[is_test], y[is_test])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--lr", type=float, default=0.05)
    args = parser.parse_args()

    lightning.seed_everything(0)
    train_set, test_set = digits()
    train_set = mesh.shard(train_set)
    model = Classifier(args.lr)
    trainer = lightning.Trainer(
        max_epochs=args.epochs,
        devices=1,
        num_sanity_val_steps=0,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
    )
    mesh.attach(model)
    trainer.fit(model, DataLoader(train_set, 16, shuffle=True), DataLoader(test_set, 512))


if __name__ == "__main__":
    main()

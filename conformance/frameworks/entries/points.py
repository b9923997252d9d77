import lightning
import torch
from lightning.pytorch.cli import LightningCLI
from torch.utils.data import DataLoader, Dataset, random_split


class Line(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)

    def training_step(self, batch, _):
        loss = torch.nn.functional.mse_loss(self.layer(batch[:, :1]), batch[:, 1:])
        self.log("loss", loss)
        return loss

    def validation_step(self, batch, _):
        pass

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)


class Points(Dataset):
    def __init__(self, path):
        with open(path) as file:
            self.lines = file.readlines()

    def __len__(self):
        return len(self.lines)

    def __getitem__(self, index):
        return torch.tensor([float(word) for word in self.lines[index].split()])


class Data(lightning.LightningDataModule):
    def __init__(self, batch_size: int = 32, val_size: int = 0, drop_last: bool = False):
        super().__init__()
        self.batch_size, self.val_size, self.drop_last = batch_size, val_size, drop_last

    def setup(self, stage):
        self.training = self.validation = points = Points("points.txt")
        if self.val_size:
            self.training, self.validation = random_split(points, [len(points) - self.val_size, self.val_size])

    def train_dataloader(self):
        return DataLoader(self.training, batch_size=self.batch_size, shuffle=True, drop_last=self.drop_last)

    def val_dataloader(self):
        return DataLoader(self.validation, batch_size=64)


if __name__ == "__main__":
    LightningCLI(Line, Data)

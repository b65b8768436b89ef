import torch
from torch import nn


class Counting(torch.utils.data.Dataset):
    def __len__(self):
        return 400

    def __getitem__(self, index):
        return (index + torch.arange(8)) % 32


class Model(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.embed = nn.Embedding(32, width)
        self.head = nn.Linear(width, 32)

    def forward(self, tokens):
        hidden = self.embed(tokens[:, :-1]).tanh()
        return nn.functional.cross_entropy(self.head(hidden).transpose(1, 2), tokens[:, 1:])

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import blunt


def linear_case():
    torch.manual_seed(0)
    network, X = nn.Sequential(nn.Flatten(), nn.Linear(12, 1)), torch.rand(80, 3, 2, 2) - 0.5
    return network, X, (network(X)[:, 0] > 0).long()


def test_a_loader_gives_what_its_rows_do():
    (network, X, y), budget = linear_case(), blunt.Budget(0.03, norm="linf")
    loader = DataLoader(TensorDataset(X, y), batch_size=7)
    found, expected = (blunt.robust_score(network, *rows, budget) for rows in ([loader], [X, y]))
    assert 0 < found.score == expected.score < 1
    with pytest.raises(ValueError, match="batches of"):
        blunt.robust_score(network, DataLoader(X), budget)


def test_scales_and_bounds_broadcast_over_channels():
    network, X, y = linear_case()
    scale, high = np.reshape([1, 2, 0.5], (3, 1, 1)), np.reshape([0.5, 0.6, 0.7], (3, 1, 1))
    budget = blunt.Budget(0.04, norm="linf", scale=scale, bounds=(-0.5, high))
    found = blunt.robust_score(network, X, y, budget)
    harm = network[1].weight.detach().reshape(3, 2, 2).sign() * (1 - 2 * y.reshape(-1, 1, 1, 1))
    worst = np.clip(X.numpy() + 0.04 * scale * harm.numpy(), -0.5, high)
    said = network(torch.tensor(worst, dtype=torch.float32))[:, 0] > 0
    assert 0 < found.score == (said == y).double().mean().item() < 1


def test_a_recurrent_module_is_differentiated_without_cudnn_and_without_dropout():
    seen = set()

    class Reader(nn.Module):
        def __init__(self):
            super().__init__()
            self.lstm = nn.LSTM(2, 2, 2, dropout=0.5, batch_first=True)

        def forward(self, rows):
            if rows.requires_grad:
                seen.add((torch.backends.cudnn.enabled, self.lstm.training))
            return self.lstm(rows)[0][:, -1]

    torch.manual_seed(0)
    network, X = Reader(), torch.randn(20, 4, 2)
    found = blunt.robust_score(network, X, np.arange(20) % 2, blunt.Budget(0.1), queries=50)
    assert (found.method, seen) == ("gradient", {(False, False)})
    assert network.lstm.training
    assert torch.backends.cudnn.enabled

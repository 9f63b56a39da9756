"""The gradient attack, against Auto-PGD elsewhere: python benchmarks/score_networks.py FOLDER

A small convolutional network is trained by PGD on MNIST. Our settings were chosen on training rows.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
import torchattacks
from art.attacks.evasion import AutoProjectedGradientDescent
from art.estimators.classification import PyTorchClassifier
from measure import timed, verdict
from torch import nn

import blunt

RADII = {"linf": 0.3, "l2": 1.5}
ROWS = 1000
PEER_STEPS = 100
EPOCHS = 4
BATCH = 64
TRAINING_STEPS = 10


def trained(X, y):
    torch.manual_seed(0)
    convolutions = nn.Conv2d(1, 16, 4, 2, 1), nn.ReLU(), nn.Conv2d(16, 32, 4, 2, 1), nn.ReLU()
    head = nn.Flatten(), nn.Linear(32 * 7 * 7, 100), nn.ReLU(), nn.Linear(100, 10)
    network = nn.Sequential(*convolutions, *head)
    optimiser = torch.optim.Adam(network.parameters(), 1e-3)
    loss = nn.CrossEntropyLoss()
    batches = [rows for _ in range(EPOCHS) for rows in torch.randperm(len(y)).split(BATCH)]
    for done, rows in enumerate(batches):
        radius = RADII["linf"] * min(3 * done / len(batches), 1)  # all of it at once learns nothing
        move = radius * (2 * torch.rand_like(X[rows]) - 1)
        for _ in range(TRAINING_STEPS):
            harm = loss(network((X[rows] + move.requires_grad_()).clamp(0, 1)), y[rows])
            step = 2.5 * radius / TRAINING_STEPS * torch.autograd.grad(harm, move)[0].sign()
            move = (move.detach() + step).clamp(-radius, radius)
        optimiser.zero_grad()
        loss(network((X[rows] + move).clamp(0, 1)), y[rows]).backward()
        optimiser.step()
    return network.eval()


def peers(network, norm):
    """Each is a function from rows and labels to attacking rows."""
    radius = RADII[norm]
    options = {"norm": norm.capitalize(), "eps": radius, "steps": PEER_STEPS}
    wrapped = PyTorchClassifier(
        network, nn.CrossEntropyLoss(), (1, 28, 28), 10, clip_values=(0, 1), device_type="cpu"
    )
    art = AutoProjectedGradientDescent(
        wrapped,
        norm=np.inf if norm == "linf" else 2,
        eps=radius,
        eps_step=2 * radius,
        max_iter=PEER_STEPS,
        nb_random_init=1,
        batch_size=500,
        verbose=False,
    )
    return {
        "torchattacks, cross-entropy": torchattacks.APGD(network, **options),
        "torchattacks, DLR": torchattacks.APGD(network, loss="dlr", **options),
        "torchattacks, each rival": torchattacks.APGDT(network, **options),
        "ART, cross-entropy": lambda X, y: torch.as_tensor(art.generate(X.numpy(), y.numpy())),
    }


def ours(network, X, y, norm):
    budget = blunt.Budget(RADII[norm], norm=norm, bounds=(0, 1))
    return blunt.robust_score(network, X, y, budget, ceiling=False)


def images(folder, part):
    with np.load(folder / "mnist.npz") as archive:
        X, y = archive[f"X_{part}"].reshape(-1, 1, 28, 28), archive[f"y_{part}"]
    return torch.tensor(X / 255, dtype=torch.float32), torch.tensor(y, dtype=torch.int64)


def compare(network, X, y):
    for norm, radius in RADII.items():
        ours(network, X[:9], y[:9], norm)
        result, seconds = timed(ours, network, X, y, norm)
        print(f"{norm} {radius}, {result.clean_score:.3f} clean")
        print(f"  {'blunt':30} {result.score:.3f} {seconds:6.1f} s")
        found = []
        for name, attack in peers(network, norm).items():
            moved, taken = timed(attack, X, y)
            is_right = network(moved).argmax(dim=1) == y
            accuracy = is_right.double().mean().item()
            found.append((accuracy, taken))
            print(f"  {name:30} {accuracy:.3f} {taken:6.1f} s", flush=True)
        best, taken = min(found)
        print(f"  {result.score - best:+.3f} on the best: {verdict(result.score <= best + 0.01)}")
        print(f"  {seconds / taken:.2f} of its time: {verdict(seconds <= 2 * taken)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    X, y = images(folder, "test")
    compare(trained(*images(folder, "train")), X[:ROWS], y[:ROWS])


if __name__ == "__main__":
    main()

"""Robust training of an MLP, against PGD training: python benchmarks/robust_networks.py FOLDER

Every model is judged by `robust_score`'s gradient attack, which is Auto-PGD. PGD
training sees one run of 10 even steps, and ours no gradient. The recipe was chosen on the splits
of seeds 100 and 101.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import torch
from datasets import load
from measure import timed, verdict
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

import blunt

CASES = [("mnist", (3, 8), 1.5), ("fashion", (2, 4), 0.75)]
SEEDS = (0, 1, 2)
TRAINING_ROWS = 2000  # of each class
TEST_ROWS = 1000  # of each class
HIDDEN = 128
EPOCHS = 30
BATCH = 200
PGD_STEPS = 10
SIGMA = 0.5


def with_noise(network, X, y, seed):
    rng = np.random.default_rng(seed)
    for _ in range(EPOCHS):
        network.partial_fit(X + SIGMA * rng.standard_normal(X.shape, np.float32), y, classes=[0, 1])
    return network


def with_pgd(X, y, radius, seed, epochs=EPOCHS):
    """The network, optimiser and batches of scikit-learn's MLP."""
    torch.manual_seed(seed)
    layers = torch.nn.Linear(X.shape[1], HIDDEN), torch.nn.ReLU(), torch.nn.Linear(HIDDEN, 1)
    network = torch.nn.Sequential(*layers)
    optimiser = torch.optim.Adam(network.parameters(), 1e-3)
    X, y = torch.tensor(X), torch.tensor(y[:, None], dtype=torch.float32)
    for _ in range(epochs):
        for rows in torch.randperm(len(y)).split(BATCH):
            clean, labels = X[rows], y[rows]
            move = torch.zeros_like(clean)
            for _ in range(PGD_STEPS):
                harm = ((1 - 2 * labels) * network(clean + move.requires_grad_())).sum()
                step = torch.nn.functional.normalize(torch.autograd.grad(harm, move)[0])
                move = (move.detach() + 2.5 * radius / PGD_STEPS * step).renorm(2, 0, radius)
            optimiser.zero_grad()
            loss = torch.nn.functional.binary_cross_entropy_with_logits
            loss(network(clean + move), labels).backward()
            optimiser.step()
    return network


def trained(X, y, budget, seed):
    network = MLPClassifier((HIDDEN,), max_iter=EPOCHS, random_state=seed)
    yield "clean", *timed(clone(network).fit, X, y)
    yield "noise alone", *timed(with_noise, clone(network), X, y, seed)
    yield "two stages", *timed(blunt.TwoStageClassifier(network, budget).fit, X, y)
    for name, transport in (("ours", True), ("ours without transport", False)):
        ours = blunt.RobustClassifier(network, budget, transport=transport, random_state=seed)
        yield name, *timed(ours.fit, X, y)
    yield "PGD training", *timed(with_pgd, X, y, budget.radius, seed)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    warnings.filterwarnings("ignore", category=ConvergenceWarning)
    for name, classes, radius in CASES:
        images, labels = load(folder, name, classes)
        X = images.reshape(len(labels), -1).astype(np.float32)
        y = (labels == classes[1]).astype(int)
        budget = blunt.Budget(radius)
        table = {}
        blunt.RobustClassifier(MLPClassifier(), budget, rounds=2).fit(X[:400], y[:400])
        with_pgd(X[:400], y[:400], radius, 0, epochs=1)
        for seed in SEEDS:
            rng = np.random.default_rng(seed)
            shuffled = [rng.permutation(np.flatnonzero(y == label)) for label in (0, 1)]
            train = np.concatenate([rows[:TRAINING_ROWS] for rows in shuffled])
            test = np.concatenate([rows[TRAINING_ROWS:][:TEST_ROWS] for rows in shuffled])
            for row, model, seconds in trained(X[train], y[train], budget, seed):
                result = blunt.robust_score(model, X[test], y[test], budget, ceiling=False)
                table.setdefault(row, []).append((result.clean_score, result.score, seconds))
        print(f"{name} {classes}, l2 {radius}: clean, attacked, its range, time")
        for row, runs in table.items():
            clean, attacked, seconds = np.mean(runs, axis=0)
            _, spread, _ = np.ptp(runs, axis=0)
            print(f"  {row:24} {clean:.4f}  {attacked:.4f}  {spread:.4f} {seconds:6.1f} s")
        ours, peer = (np.mean(table[row], axis=0) for row in ("ours", "PGD training"))
        _, kept, slower = ours / peer
        print(f"  {kept:.1%} of PGD training's accuracy under attack: {verdict(kept >= 0.95)}")
        print(f"  clean accuracy {ours[0] - peer[0]:+.4f}: {verdict(ours[0] >= peer[0] - 0.01)}")
        print(f"  {slower:.2f} of its time: {verdict(slower <= 1)}", flush=True)


if __name__ == "__main__":
    main()

"""The talk's second experiment: digits 1 and 3 under the Monge adversary, with an l1 budget."""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import fetch_openml, load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import blunt

SHARES = (0.15, 0.30, 0.45, 0.60)  # the radius over the l1 distance between the class means
CASES = ("c/c", "c/a", "a/c", "a/a")
SHOWN = 5


def load(usps):
    """Square images with pixels from 0 to 1, and their digits."""
    if usps is None:
        X, y = load_digits(return_X_y=True)
    elif usps == "openml":
        X, y = fetch_openml("usps", version=2, return_X_y=True, as_frame=False)
        y = y.astype(int) - 1  # its classes count from 1
        if [(y == digit).sum() for digit in (1, 3)] != [1269, 824]:
            raise SystemExit("OpenML's classes are not the USPS digits that were expected.")
    else:
        with np.load(Path(usps, "usps.npz")) as archive:
            X, y = archive["X_train"], archive["y_train"]
    return (X.astype(float) - X.min()) / np.ptp(X), y


def show(title, losses):
    print(f"{title}\nalpha/d" + "".join(f"{case:>7}" for case in CASES))
    for share, row in zip(SHARES, losses, strict=True):
        print(f"{share:7.2f}" + "".join(f"{loss:7.2f}" for loss in row))


def draw(versions, y, path):
    shown = np.concatenate([np.flatnonzero(y == digit)[:SHOWN] for digit in (1, 3)])
    side = round(versions[0].shape[1] ** 0.5)
    figure = Figure(figsize=(8, 4.4), layout="constrained")
    figure.suptitle("Rows labelled 1 (left) and 3 (right), by the budget α/d")
    grid = figure.subplots(len(versions), len(shown), subplot_kw={"xticks": [], "yticks": []})
    for share, rows, cells in zip((0, *SHARES), versions, grid, strict=True):
        cells[0].set_ylabel(f"{share:.2f}")
        for row, cell in zip(shown, cells, strict=True):
            cell.imshow(rows[row].reshape(side, side), cmap="gray_r", vmin=0, vmax=1)
    figure.savefig(path, dpi=90)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--usps", help="a folder with usps.npz, or 'openml' to download the data")
    parser.add_argument("--rows", type=int, default=100, help="the first of each class")
    parser.add_argument("-o", "--output", type=Path, default=Path("monge-digits.png"))
    options = parser.parse_args(arguments)

    X, y = load(options.usps)
    rows = np.concatenate([np.flatnonzero(y == digit)[: options.rows] for digit in (1, 3)])
    X, y = X[rows], y[rows]
    apart = np.abs(X[y == 1].mean(axis=0) - X[y == 3].mean(axis=0)).sum()
    budgets = [blunt.Budget(share * apart, norm="l1") for share in SHARES]
    attacked = [blunt.attack(X, y, budget).X for budget in budgets]

    in_sample = []
    for moved in attacked:
        models = [LogisticRegression(max_iter=1000).fit(train, y) for train in (X, moved)]
        in_sample.append([log_loss(y, m.predict_proba(on)) for m in models for on in (X, moved)])
    show("Log loss in sample (train/test; c is clean, a is adversarial)", in_sample)
    held_out = blunt.compare(LogisticRegression(max_iter=1000), X, y, budgets)
    show("Log loss on five held-out folds", -np.transpose([held_out.mean[c] for c in CASES]))
    draw([X, *attacked], y, options.output)
    return np.array(in_sample)


if __name__ == "__main__":
    main()

"""The talk's first experiment: two normal classes in one dimension, under mixup to the centroid."""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.linear_model import LogisticRegression

import blunt

MEANS, DEVIATIONS = np.array([0.2, 0.6]), np.array([0.1, 0.2])
STRENGTHS = np.linspace(0, 0.9, 10)
STYLES = {
    "c/c": ("#000000", ":"),
    "c/a": ("#D55E00", "-"),
    "a/c": ("#0072B2", "--"),
    "a/a": ("#009E73", "-."),
}


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2000, help="in each class")
    parser.add_argument("-o", "--output", type=Path, default=Path("normal-mixup.png"))
    options = parser.parse_args(arguments)

    y = np.repeat([0, 1], options.rows)
    X = np.random.default_rng(0).normal(MEANS[y], DEVIATIONS[y])[:, None]
    wide = blunt.Budget(np.ptp(X))  # the strength alone limits the moves
    figure = Figure(figsize=(11, 4), layout="constrained")
    densities, curves = figure.subplots(1, 2)
    for strength, shade in ((0, 0.25), (0.6, 0.7)):
        moved = blunt.attack(X, y, wide, adversary=blunt.Mixup(strength=strength)).X
        for label, colour in enumerate(("#0072B2", "#D55E00")):
            name = f"class {label}, λ = {strength}"
            densities.hist(
                moved[y == label], 40, density=True, color=colour, alpha=shade, label=name
            )
    densities.set(title="The classes under mixup", xlabel="x", ylabel="density")

    # scikit-learn's default penalty. Without one, training would undo the shrinking exactly.
    learner = LogisticRegression()
    tables = [
        blunt.compare(learner, X, y, [wide], adversary=blunt.Mixup(strength=strength))
        for strength in STRENGTHS
    ]
    losses = {case: [-table.mean[case][0] for table in tables] for case in STYLES}
    print("lambda" + "".join(f"{case:>8}" for case in losses))
    for strength, *row in zip(STRENGTHS, *losses.values(), strict=True):
        print(f"{strength:6.1f}" + "".join(f"{loss:8.3f}" for loss in row))
    for case, (colour, line) in STYLES.items():
        curves.plot(STRENGTHS, losses[case], line, color=colour, label=case)
    curves.axhline(np.log(2), color="grey", linewidth=0.8, label="always ½")
    curves.set(title="Train/test on clean (c) or adversarial (a) rows", xlabel="strength λ")
    curves.set(ylabel="held-out log loss (nats)", ylim=(0, None))
    densities.legend()
    curves.legend()
    figure.savefig(options.output, dpi=90)
    return losses


if __name__ == "__main__":
    main()

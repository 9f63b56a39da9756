"""Draws the README's picture: python examples/readme_picture.py spambase.data OUT.png"""

import sys

import numpy as np
from matplotlib.figure import Figure

import blunt

cells = np.loadtxt(sys.argv[1], delimiter=",")
X, y = cells[:, :-1], np.where(cells[:, -1], "spam", "mail")
page = blunt.report(X, y)
figure = Figure((9.2, 3.7), layout="constrained")
left, right = figure.subplots(1, 2)
page.plot(left)
blunt.attack(X, y, page.floor.budget, adversary=blunt.Monge(tol=0.01)).plot(right)
figure.savefig(sys.argv[2], dpi=110)

"""The leaves with the greatest sum that one point within the budget can reach together.

Depth-first branch and bound over boxes of cells. A box's bound is the sum of each tree's best leaf
that it can still afford, as in Chen et al. (2019), "Robustness verification of tree-based models".
That is loose on many trees, but it needs no options listed, so it settles easy rows quickest.
"""

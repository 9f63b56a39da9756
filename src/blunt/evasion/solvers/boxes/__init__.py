"""Finds the leaves of greatest sum that one point within the budget can reach together.

The method is depth-first branch and bound over boxes of cells. A box's bound is the sum of each
tree's best leaf that it can still afford, as in Chen et al. (2019), "Robustness verification of
tree-based models". That bound is loose on many trees. But it needs no list of options, so it
settles easy rows sooner than the dual solver does.
"""

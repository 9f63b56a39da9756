"""Formulas and rules: SQL over one row, which can be evaluated at points and bounded over boxes."""

from blunt.expressions.expression import Formula, Rule
from blunt.expressions.leaves import Ranges

__all__ = ["Formula", "Ranges", "Rule"]

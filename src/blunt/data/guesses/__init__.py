"""Guesses at what columns are, for warnings and a budget's draft. No result rests on them."""

from blunt.data.guesses.groups import likely_groups
from blunt.data.guesses.ids import likely_codes, likely_ids

__all__ = ["likely_codes", "likely_groups", "likely_ids"]

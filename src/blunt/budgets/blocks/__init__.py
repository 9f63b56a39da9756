"""An attacker as blocks of options.

Columns that a formula or a rule ties together form a block, and any other column that changes is a
block of its own. For one row, an option is a joint value of a block's columns, with its cost.

A region is a part of what one row can reach. A model's splits divide each column into intervals
that it cannot tell apart, and in this package those are the "cells" of the column's `Partition`.
"""

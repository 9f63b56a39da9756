"""Reads and writes tables and model files.

`files.read_table` reads a table in three steps. `source.py` gets the bytes. The reader for the
format gives a `Sheet`, which has every column. Then `cells.py` and `labels.py` give the columns
their types, and the result is a `Table` of features and labels.
"""

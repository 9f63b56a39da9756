"""Pricing: the search of all pairs for those that a solver's short list of arcs lacks.

Each row has a *potential*, which is its dual variable: u for left rows, and v for right rows. A
pair's *reduced cost* is its cost less both potentials. Only pairs with a negative reduced cost can
improve a solution, and the least reduced cost of each row bounds how much they can.
"""

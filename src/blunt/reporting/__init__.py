"""The report: the code that computes its figures, puts them into words, and builds its page."""

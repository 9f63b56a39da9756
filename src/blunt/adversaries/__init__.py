"""The adversaries, and `attack`, which runs one and holds it to the budget."""

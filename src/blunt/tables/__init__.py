"""Data frames and files to coordinates and back."""

"""The floor, the paper's bounds, proof files and their checker."""

"""Work on all pairs of rows, a tile at a time."""

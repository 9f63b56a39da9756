"""Pictures of plain arrays. Matplotlib is imported only when one is drawn."""

"""Descriptions: fitted models, in forms whose worst case can be proved."""

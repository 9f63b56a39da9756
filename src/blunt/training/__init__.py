"""Estimators that learn from attacked rows."""

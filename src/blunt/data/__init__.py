"""The user's container to arrays, and back."""

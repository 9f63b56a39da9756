"""The convex programme behind the floor."""

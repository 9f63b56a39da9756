"""Training from adversarial data, and measuring what that does."""

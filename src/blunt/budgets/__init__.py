"""What the user allows, and what that lets each row do."""

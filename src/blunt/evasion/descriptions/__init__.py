"""A fitted model in a form that a proof can rest on."""

"""The report: what is worked out for it, how that is put into words, and its page."""

"""The search for the best designs."""

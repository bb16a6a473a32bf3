"""Losses, minimizers and their state."""

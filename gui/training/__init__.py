"""The Training panel, its plots and its settings."""

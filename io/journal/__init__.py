"""Unsaved edits, written down so that they outlive a crash."""

"""Editing in the window: ready operations with their preview, the history, and snapshots."""

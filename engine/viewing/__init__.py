"""The arithmetic behind looking at an array: its axes, planes, mosaics and overlays."""

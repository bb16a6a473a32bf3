"""Losses, ccv's minimizers, and the loop that applies them to data."""

"""Segmenting the scans of a folder: finding the cases, skipping the finished, and keeping their scores."""

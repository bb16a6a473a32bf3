"""Segmenting whole scans: the dialog, the cases, the classes, and the bar above them."""

"""The panel that shows the selected tensor or node."""

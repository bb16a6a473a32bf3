"""The main window, with its toolbar, its palette and its answers to errors."""

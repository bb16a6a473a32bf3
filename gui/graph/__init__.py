"""The graph: what is displayed, where it goes, how it is drawn, and the canvas that shows it."""

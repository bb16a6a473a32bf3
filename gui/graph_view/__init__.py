"""The graph view: how the diagram is drawn, and the canvas that shows it."""

"""What is open, running and selected. Widgets watch this layer and ask it to act; it knows no widget."""

"""The graph as boxes and links: what is displayed, where it goes, and how it is marked. No Qt."""

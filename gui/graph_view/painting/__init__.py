"""Paints a scene, for the canvas and for exported pictures alike."""

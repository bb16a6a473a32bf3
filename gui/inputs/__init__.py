"""Choosing and preparing what a model is fed."""

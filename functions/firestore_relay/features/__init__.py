"""Holds a folder for each feature. Its feature.py says what it offers, and registry.py lists them all."""

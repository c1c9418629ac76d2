"""Gives all commands their settings, their common flags and their output."""

"""Holds the commands `log` and `restore`."""

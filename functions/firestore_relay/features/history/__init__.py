"""Adds a view of each version of each document, with the period in which it was valid."""

"""Defines the params, validates them, and reads the files that hold them."""

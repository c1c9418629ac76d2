"""Reads the collections that grant access, and finds a user's documents in each."""

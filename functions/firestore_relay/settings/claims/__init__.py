"""Reads the settings of the claims: which documents grant what, and under which names."""

"""Converts a project's instances of Google's extension and kit into one codebase."""

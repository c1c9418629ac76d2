"""Derives the current table, typed tables and typed views from the changelog."""

"""Wraps each outside service in one module, which turns its vendor's errors into ours."""

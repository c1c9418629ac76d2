"""Provides the pytest fixture `relay`, for users' tests of their own app."""

"""Stages a project for the Emulator Suite, watches the suite, and serves the endpoints for tests."""

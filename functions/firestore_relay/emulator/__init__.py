"""Runs the emulators, for `emulate`, the demo and tests. A deploy does not upload this package."""

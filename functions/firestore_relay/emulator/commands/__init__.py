"""Defines the commands that start emulators."""

"""Holds what every part must know of erasures. The command that erases is in features/erase."""

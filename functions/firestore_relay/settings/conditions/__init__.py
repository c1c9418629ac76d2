"""Compiles and evaluates users' conditions in CEL. It is loaded only where one is set."""

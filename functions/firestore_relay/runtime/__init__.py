"""Provides the decorators of main.py, describes the functions for a deploy, and serves their requests."""

import os

# A serving instance gets here before it loads most of our modules.
if "FUNCTION_TARGET" in os.environ:
    from firestore_relay.runtime import startup

    startup.trim()

"""Loads each named function from the main.py here, as an instance would.

Each gets a forked process, so that functions-framework is imported only once.
"""

import json
import os
import sys

import functions_framework

for target in sys.argv[1:]:
    if os.fork():
        os.wait()
        continue
    os.environ["FUNCTION_TARGET"] = target
    functions_framework.create_app()
    print(json.dumps({"message": "Loaded", "function": target}), flush=True)
    os._exit(0)

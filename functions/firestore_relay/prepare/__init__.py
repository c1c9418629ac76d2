"""The command `prepare`, which is the codebase's predeploy hook: it makes the venv, and checks the deploy."""

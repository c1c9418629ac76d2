"""The command `prepare` is the codebase's predeploy hook. It makes the venv, and checks the deploy."""

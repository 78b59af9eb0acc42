"""Programs whose bugs raise no error, for scoring `cufault run --check`."""

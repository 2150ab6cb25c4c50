"""The HTTP service and its console. Like the command line, it uses only the public API."""

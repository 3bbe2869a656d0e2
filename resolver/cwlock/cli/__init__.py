"""The command line: a module per command, which parses, calls `api` and renders."""

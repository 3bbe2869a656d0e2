"""The command line: a module per command, and all rendering."""

"""The lock format: a typed Lock, read, written and compared."""

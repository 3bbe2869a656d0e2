"""Everything that reaches an index, a file server or the cache."""

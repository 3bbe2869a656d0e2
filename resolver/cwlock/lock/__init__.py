"""The pylock: reading, writing, installing and exporting it."""

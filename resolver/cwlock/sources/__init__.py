"""Packages that are not wheels: sdists, folders, git repositories and their build back ends."""

"""Choosing versions and files."""

"""Requirement files, project files and settings.

`cwlock check` runs this package on every commit, so the modules that it needs import only the
standard library.
"""

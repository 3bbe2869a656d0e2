"""Requirement files, project files and settings.

`cwlock check` runs this package on every commit, so its modules import only the standard
library at the top.
"""

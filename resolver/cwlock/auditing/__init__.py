"""Judging pins and environments that someone else chose, and finding remedies."""

"""Judging packages for AMD's GPUs."""

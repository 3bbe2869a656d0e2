"""Judging packages for NVIDIA GPUs."""

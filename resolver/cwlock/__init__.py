"""A lockfile resolver that reads the GPU code inside CUDA wheels."""

__version__ = "0.2.0"

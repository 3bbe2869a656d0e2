"""A lockfile resolver that reads the GPU code inside CUDA wheels."""

__version__ = "0.1.0"

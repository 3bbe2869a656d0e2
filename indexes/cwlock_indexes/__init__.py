"""The data that cwlock ships: GPUs, CUDA releases, indexes, rules and scanned wheels."""

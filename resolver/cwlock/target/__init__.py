"""What a lock is made for: GPUs, CUDA release, driver, platform and Python."""

"""From evidence and a target to verdicts and findings. Nothing here does I/O."""

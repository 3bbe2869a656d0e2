"""From a lock to an environment: scripts, the check of source builds, and exports."""

"""What a lock is made for: a host and a device."""

"""What the search does about imports that fail."""

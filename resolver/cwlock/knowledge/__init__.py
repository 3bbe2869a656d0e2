"""What is known about packages: records checked on load, shipped or the project's own."""

"""Programs that run inside a build, under its Python. They need only the standard library."""

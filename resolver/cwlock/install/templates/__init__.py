"""The parts of the printed scripts. `cwlock sync` runs the Python programs among them too."""

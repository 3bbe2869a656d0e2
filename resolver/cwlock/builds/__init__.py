"""Turning a locked source into a wheel: toolkits, compilers, and the places that keep wheels."""

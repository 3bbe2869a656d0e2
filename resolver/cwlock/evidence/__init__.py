"""The one way from a file or an installed package to evidence about its GPU code."""

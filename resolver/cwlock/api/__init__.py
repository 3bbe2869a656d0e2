"""One function for each use case. Nothing here prints, exits or looks at the current folder."""

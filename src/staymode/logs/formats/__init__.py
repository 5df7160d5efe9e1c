"""One reader a format. Each takes a path and the names wanted from it, and returns tables."""

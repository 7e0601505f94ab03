"""The built-in stages. Each is found by entry point, as a plugin would be."""

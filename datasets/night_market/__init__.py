"""The built-in night market."""

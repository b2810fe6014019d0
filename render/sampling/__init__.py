"""Random numbers, and the shapes that they are drawn in."""

"""Scene and image files."""

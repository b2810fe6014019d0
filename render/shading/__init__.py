"""What light does at a surface, and where it comes from."""

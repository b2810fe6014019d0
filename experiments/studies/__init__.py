"""Where denoisers fail."""

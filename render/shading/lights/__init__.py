"""Where light comes from: one file a kind of source, and the set that chooses among them."""

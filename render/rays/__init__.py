"""Ray queries, behind one interface."""

"""Clips on disk: the format, its writers, and the Dataset that reads it."""

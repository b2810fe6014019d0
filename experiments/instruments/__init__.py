"""Measurements of one kind of error each, as functions of pictures."""

"""Seeded random scenes to train denoisers on."""

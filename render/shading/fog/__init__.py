"""Fog in zones, height fog, and the light that they scatter towards the eye."""

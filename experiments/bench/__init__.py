"""Timings beside other renderers'."""

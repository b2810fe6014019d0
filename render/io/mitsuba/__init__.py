"""Mitsuba 3 XML."""

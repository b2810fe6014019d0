"""The unit of length in which the games' constants are known."""

UNITS_A_METRE = 52.5

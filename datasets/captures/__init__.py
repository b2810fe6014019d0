"""The user's own calibrated pictures."""

"""Engine lighting: a lightmapper of the late 1990s, with traced shadows."""

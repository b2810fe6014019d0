"""Another renderer's buffers: their conventions, their faults, and stand-ins for absent ones."""

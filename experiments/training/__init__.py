"""`stillray train`: its plan, losses, optimiser, steps, validation and checkpoints."""

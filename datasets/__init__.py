"""Built-in scenes, camera paths and noisy/clean pairs."""

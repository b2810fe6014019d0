"""Anti-aliasing and upscaling over frames, after any denoiser."""

"""What every study shares: its keys, the clip through each denoiser, references, and rows."""

"""The recurrent, kernel-predicting denoiser."""

"""The filter for the light of fog, which goes over a denoised picture."""

"""NIfTI images and their sidecars."""

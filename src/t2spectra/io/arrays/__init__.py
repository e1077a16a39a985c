"""Decays without geometry: MATLAB and NumPy files, and tables."""

"""What t2spectra stores: the folder of a fit, and simulated sets."""

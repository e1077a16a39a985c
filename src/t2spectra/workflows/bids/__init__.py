"""Fit a BIDS study: each scan on its own (`participant`), then tables of them all (`group`)."""

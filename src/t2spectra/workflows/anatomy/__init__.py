"""A scan placed among its anatomy: `request.py` says what is asked, and `place.py` does it."""

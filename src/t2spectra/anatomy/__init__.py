"""A head's anatomy from its echoes: arrays and affines in, arrays out. Start at `find.py`."""

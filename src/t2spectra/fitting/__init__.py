"""Arrays in, a result out. Nothing here opens a file."""

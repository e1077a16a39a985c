"""Planning a study: what a protocol can show, and in how many people."""

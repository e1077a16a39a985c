"""The values that every layer shares, frozen and checked."""

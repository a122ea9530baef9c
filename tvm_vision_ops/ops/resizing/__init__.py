"""The resizes, their windows of source pixels, and how a sum becomes a pixel."""

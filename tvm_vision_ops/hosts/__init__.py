"""Reads each host's graphs into `network`, and writes the planned steps back."""

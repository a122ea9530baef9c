"""Additions to Relay's importers."""

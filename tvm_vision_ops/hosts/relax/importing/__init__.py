"""Additions to Relax's importers."""

"""Reads the layers of a Relay module into a plan, and writes the plan back."""

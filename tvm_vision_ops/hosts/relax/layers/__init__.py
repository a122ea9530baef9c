"""Reads the layers of a Relax module into a plan, and writes the plan back."""

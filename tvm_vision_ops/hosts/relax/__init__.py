"""All code that imports Relax. `host.py` is its face to the rest of the package."""

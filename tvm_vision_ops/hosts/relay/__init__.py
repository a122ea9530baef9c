"""All code that imports Relay. `host.py` is its face to the rest of the package."""

"""A real face detector, compiled into one module. Run it with `make demo`."""

"""What both hosts need to read a network into a plan, and to build and report its kernels."""

"""What both hosts need to build candidates for a kernel, and to time them on a device."""

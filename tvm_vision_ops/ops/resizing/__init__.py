"""resize_area, its windows of source pixels, and how a sum becomes a pixel."""

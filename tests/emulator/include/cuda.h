// Generated kernels include this header, and need nothing from it.

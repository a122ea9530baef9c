"""The NMS family and get_valid_counts, and the geometry and the greedy rule that they share."""

"""What the schedules of a network's layers are built from."""

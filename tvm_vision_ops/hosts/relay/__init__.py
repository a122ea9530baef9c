"""Networks in Relay."""

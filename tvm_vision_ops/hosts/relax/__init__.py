"""Networks in Relax."""

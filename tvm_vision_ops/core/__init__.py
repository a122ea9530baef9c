"""What every operator and interface builds on."""

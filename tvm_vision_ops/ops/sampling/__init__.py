"""The operators that read images between their pixels, and the one sampler that they share."""

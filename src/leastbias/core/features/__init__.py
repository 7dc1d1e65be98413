"""Storage of feature matrices, in memory or streamed."""

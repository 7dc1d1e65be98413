"""A regular package, so that no installed module named `imaging` can shadow it."""

"""The smooth convex terms of the dual, one kind of model in each module."""

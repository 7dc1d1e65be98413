"""Newton's method, and the strategies that start and restart it."""

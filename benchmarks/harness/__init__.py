"""Measures the jobs of `suites`, and formats their tables.

No module here imports leastbias when it loads, because each worker chooses its source directory.
"""

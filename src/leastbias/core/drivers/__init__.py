"""The entry points for application packages."""

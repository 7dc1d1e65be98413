"""The browser interface. Every number that it displays is computed by an application package."""

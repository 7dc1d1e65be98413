"""Properties that are measured from an image where neither its file nor an argument states them."""

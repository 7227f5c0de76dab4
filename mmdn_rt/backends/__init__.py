"""Back ends run the two networks."""

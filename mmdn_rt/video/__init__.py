"""Reading video, drawing on it, and writing results."""

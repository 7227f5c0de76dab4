"""Tracks, identity, smoothing and pose, and the drivers for stills, live video, files and many streams."""

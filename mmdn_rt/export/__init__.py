"""Turning trained networks into the files that the back ends run."""

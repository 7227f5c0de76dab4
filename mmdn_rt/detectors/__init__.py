"""Detectors propose faces, and the landmark network confirms them."""

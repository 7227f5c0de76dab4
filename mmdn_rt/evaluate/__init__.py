"""Measuring exported models, through the same code that users run."""

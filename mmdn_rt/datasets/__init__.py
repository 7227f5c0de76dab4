"""Readers for labelled faces and scenes."""

"""Tells whether two jobs' loaders give the same samples, from their contents and their code."""

"""Runs the user's own loader as the producer of a stream."""

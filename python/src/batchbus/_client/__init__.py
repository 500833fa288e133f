"""Reads a stream: attaches to it, cuts its blocks into batches, and tracks the epoch."""

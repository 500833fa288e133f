"""Talks to a server: the connection, its frames, and the bytes of a producer's batch."""

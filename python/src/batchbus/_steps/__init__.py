"""Runs the Python steps of load()'s recipe: a forked host, and a worker for each server thread."""

"""Translates recipes that are written in Python into the server's options."""

"""Finds the running server that fits a request, or starts one."""

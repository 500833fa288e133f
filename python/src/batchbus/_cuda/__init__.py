"""Batches on NVIDIA GPUs. Nothing here loads the driver until a GPU is asked for."""

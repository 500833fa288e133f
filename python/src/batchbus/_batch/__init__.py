"""A batch as a tree of tensors and values: picking, joining, mixing and converting it."""

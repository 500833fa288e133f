"""What the client needs from Linux: the folder of sockets, memory mappings and views of them."""

"""How processes talk: records over sockets, tensors through shared buffers. Never a pickle."""

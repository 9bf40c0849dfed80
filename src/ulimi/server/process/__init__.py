"""The server's processes: their ports, signals, shared state and draining."""

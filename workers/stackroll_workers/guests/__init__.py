"""The types whose work is done by a server's own agent, or that wait for a signal from outside."""

"""Sockets, certificates and the process. Nothing here knows what a search is."""

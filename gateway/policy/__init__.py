"""Policy decisions. Nothing in this package touches a socket, a clock or a file."""

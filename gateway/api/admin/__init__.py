"""The admin listener: metrics and the console. Everything on it is read-only."""

"""The console: its static files, and the JSON views that they read."""

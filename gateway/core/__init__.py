"""What keeps one request from taking the memory or the time of the rest."""

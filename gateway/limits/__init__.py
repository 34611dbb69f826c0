"""What outlives a request: the cache and the limits, in this process or shared through Redis."""

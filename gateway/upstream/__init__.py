"""The search and scraping vendors: routing, the cache look-up, calls, and their health."""

"""Searching and reading under a policy, for every protocol and provider."""

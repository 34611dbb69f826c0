"""Searching under a policy, for every protocol and provider."""

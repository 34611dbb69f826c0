"""HTTP: the protocols that agents speak, their middleware, and the admin listener."""

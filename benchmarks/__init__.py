"""The benchmark: `make bench`. docs/benchmark.md has its method and figures."""

"""Rates, daily limits and budgets, counted in totals that only grow."""

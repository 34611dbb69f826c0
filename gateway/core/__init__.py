"""What every other part stands on: errors, endpoints, money, fair shares and Redis."""

"""What the operator sees: the audit log, metrics and the console's figures."""

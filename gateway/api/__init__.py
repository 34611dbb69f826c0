"""The front doors and the admin listener. Errors become HTTP here, and nowhere else."""

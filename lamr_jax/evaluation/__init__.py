"""Episodes in, results out: tables, figures and the report."""

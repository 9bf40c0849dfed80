"""Reports, audits and experiments."""

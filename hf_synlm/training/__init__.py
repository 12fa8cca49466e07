"""Training neural models: in groups for the studies, and one at a time in `run_clm`."""

"""run_clm.py: training and evaluating one model with the Trainer."""

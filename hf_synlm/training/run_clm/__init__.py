"""Training and evaluating one model with the Trainer, for `synlm train` and run_clm.py."""

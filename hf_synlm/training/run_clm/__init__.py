"""Training and evaluating one model with transformers' Trainer, for `synlm train` and run_clm.py.

Both take the flags of transformers' example run_clm.py, "the stock script". Start with `main`.
"""

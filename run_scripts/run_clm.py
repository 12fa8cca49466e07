"""Train and evaluate one causal language model.

docs/guides/training.md describes the flags, and --help lists them.
"""

from hf_synlm.training.run_clm.main import main

if __name__ == "__main__":
    main()

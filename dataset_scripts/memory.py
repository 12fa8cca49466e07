"""Build the Hub repository of the dataset hf_synlm/memory.

python dataset_scripts/memory.py --out DIR
"""

import sys

from hf_synlm.cli.main import main

if __name__ == "__main__":
    main(["export", "memory", *sys.argv[1:]])

"""Build the Hub repository of the dataset hf_synlm/wordorder.

python dataset_scripts/wordorder.py --out DIR
"""

import sys

from hf_synlm.cli.main import main

if __name__ == "__main__":
    main(["export", "wordorder", *sys.argv[1:]])

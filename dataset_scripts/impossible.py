"""Build the Hub repository of the dataset hf_synlm/impossible.

python dataset_scripts/impossible.py --text FILE --out DIR
"""

import sys

from hf_synlm.cli.main import main

if __name__ == "__main__":
    main(["export", "impossible", *sys.argv[1:]])

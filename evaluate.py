"""The same as `facekit evaluate`: python evaluate.py --config configs/quick.yaml"""

import sys

from facekit.cli.main import main

if __name__ == "__main__":
    sys.exit(main(command="evaluate"))

"""`python -m hapticsim` is the same as `hapticsim`."""

import sys

from hapticsim.cli import main

if __name__ == "__main__":
    sys.exit(main())

"""`python -m gemmgen`."""

import sys

from gemmgen.cli import main

if __name__ == "__main__":
    sys.exit(main())

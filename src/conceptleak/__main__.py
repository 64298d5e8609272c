"""`python -m conceptleak` is the `conceptleak` command."""

import sys

from conceptleak.cli import main

if __name__ == "__main__":
    sys.exit(main())

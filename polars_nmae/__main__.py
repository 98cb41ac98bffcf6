"""`python -m polars_nmae`, the same as the `polars-nmae` command."""

import sys

from polars_nmae.cli.app import main

if __name__ == "__main__":
    sys.exit(main())

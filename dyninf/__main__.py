"""``python -m dyninf`` is the ``dyninf`` command."""

import sys

from dyninf.cli import main

sys.exit(main())

"""``python -m napari_foe``."""

import sys

from napari_foe.cli import main

sys.exit(main())

"""``python -m napari_foe``."""

import sys

from napari_foe.cli.main import main

sys.exit(main())

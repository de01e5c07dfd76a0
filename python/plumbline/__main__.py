"""`python -m plumbline` is `plumb-train`, on the PyTorch of this Python."""

import os
import sys

from plumbline._findings import PlumblineError
from plumbline._process import LAUNCHER, environment

try:
    os.execve(LAUNCHER, [LAUNCHER, *sys.argv[1:]], environment())
except PlumblineError as error:
    sys.exit(str(error))

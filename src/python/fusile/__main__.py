"""The command, as `fusile` or `python -m fusile`."""

import os
import signal
import sys

from ._files import PACKAGE


def main() -> None:
    # Python ignores these, and the command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.execv(PACKAGE / "fusile-command", ["fusile", *sys.argv[1:]])


if __name__ == "__main__":
    main()

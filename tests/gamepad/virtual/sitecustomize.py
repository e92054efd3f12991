"""On PYTHONPATH, this gives the gamepad's process a virtual pad, worked by the lines of a file."""

import json
import os
import sys
from pathlib import Path

if "so101d.gamepad" in sys.orig_argv:
    sys.path.insert(0, str(Path(__file__).parents[1]))
    # First, since it keeps SDL's announcement out of the log.
    from so101d.gamepad import pad  # isort: skip
    from virtual_pad import VirtualPad

    virtual, lines, poll = VirtualPad(), Path(os.environ["VIRTUAL_PAD"]).open(), pad.Pad.read  # noqa: SIM115

    def read(self, now):
        if line := lines.readline():
            method, controls = json.loads(line)
            getattr(virtual, method)(**controls)
        virtual.tremble()
        return poll(self, now)

    pad.Pad.read = read

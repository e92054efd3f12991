"""The daemon that `so101d.connect` starts. The last line of its log says why it failed."""

import os
import sys

from so101d.core.errors import Error
from so101d.core.launch import Config
from so101d.daemon.assemble import run_daemon
from so101d.ipc.child import read_launch

# It would be the script's, if that is a service.
os.environ.pop("NOTIFY_SOCKET", None)
try:
    run_daemon("serve", read_launch(Config), None, for_scripts=True)
except Error as error:
    print(" ".join(str(error).splitlines()), file=sys.stderr)
    sys.exit(error.exit_status)

"""The daemon that `so101d.connect` starts. The last line of its log says why it failed."""

import os
import sys
from pathlib import Path

from so101d.core.errors import Error
from so101d.core.launch import DaemonLaunch
from so101d.daemon.assemble import run_daemon
from so101d.ipc.child import read_launch

# It would be the script's, if that is a service.
os.environ.pop("NOTIFY_SOCKET", None)
launch = read_launch(DaemonLaunch)
try:
    run_daemon("serve", launch.config, None, for_scripts=True)
except Error as error:
    print(" ".join(str(error).splitlines()), file=sys.stderr)
    sys.exit(error.exit_status)
Path(launch.log).unlink(missing_ok=True)

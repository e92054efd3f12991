"""Private. The command line: parse, call, print."""

import time

# As near as we can get to the moment at which the command was given.
STARTED_AT = time.monotonic()

import asyncio

from so101d.core.launch import WebLaunch
from so101d.ipc.child import die_with_parent, read_launch

die_with_parent()
# Read first, since the main process waits if the pipe is full.
launch = read_launch(WebLaunch)

from so101d.web.http_server import serve  # noqa: E402

asyncio.run(serve(launch))

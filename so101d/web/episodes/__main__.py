from so101d.ipc.child import die_with_parent, read_launch
from so101d.web.episodes.jobs import Launch

die_with_parent()
# Read first, since the web process sets our priority once it has written this.
launch = read_launch(Launch)

from so101d.web.episodes.worker import serve  # noqa: E402

serve(launch)

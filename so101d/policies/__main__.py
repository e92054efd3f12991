from so101d.core.launch import PolicyLaunch
from so101d.ipc.child import die_with_descendants, read_launch

# The fork comes after the launch, by when our priority is set, and before numpy, which may start threads.
launch = read_launch(PolicyLaunch)
die_with_descendants()

from so101d.policies.process import serve  # noqa: E402

serve(launch)

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from so101d.core.launch import PolicyLaunch
from so101d.core.requests import PolicyChoice
from so101d.ipc.child import die_with_descendants, read_launch

if TYPE_CHECKING:
    from so101d.core.policy import Policy

# The fork comes after the launch, by when our priority is set, and before numpy, which may start threads.
launch = read_launch(PolicyLaunch)
die_with_descendants()

from so101d.policies.loader import load_policy  # noqa: E402
from so101d.policies.process import serve  # noqa: E402


def load(choice: PolicyChoice) -> "Policy":
    # A service's user may be unable to enter the caller's folder, which matters only to a relative path.
    with suppress(OSError):
        os.chdir(choice.folder or ".")
    if choice.episode is None:
        return load_policy(choice.spec)
    from so101d.policies.replay import EpisodeReplay

    return EpisodeReplay(Path(choice.spec), choice.episode, choice.units)


serve(launch, load)

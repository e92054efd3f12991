import os
from contextlib import suppress
from pathlib import Path

from so101d.core.policy import Policy
from so101d.core.requests import PolicyChoice
from so101d.policies.loading import load_policy
from so101d.policies.process import serve


def load(choice: PolicyChoice) -> Policy:
    # A service's user may be unable to enter the caller's folder, which matters only to a relative path.
    with suppress(OSError):
        os.chdir(choice.folder or ".")
    if choice.episode is None:
        return load_policy(choice.spec)
    from so101d.policies.replaying import Replay

    return Replay(Path(choice.spec), choice.episode, choice.units)


serve(load)

"""LeRobot finds this module by its name. The robot itself is part of so101d."""

import so101d.lerobot_plugin  # noqa: F401

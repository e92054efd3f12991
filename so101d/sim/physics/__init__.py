"""The arm, a brick and a box in MuJoCo. Importing it raises `InputError` if something must be installed."""

import os
import sys

from so101d.core.errors import InputError

NO_GL = (
    "The simulation cannot draw with OpenGL ({}). On Debian or Ubuntu, run "
    "`sudo apt install libegl1 libgl1 libgl1-mesa-dri`; it needs no screen or GPU."
)

if sys.platform == "linux":
    os.environ.setdefault("MUJOCO_GL", "egl")
try:
    import mujoco  # noqa: F401
except ModuleNotFoundError as error:
    raise InputError(
        f'The simulation needs the `sim` extra ({error}). Run `pip install ".[sim]"` in the checkout.'
    ) from None
except Exception as error:
    if "MUJOCO_GL" in str(error):
        raise InputError(f"MuJoCo says: {error}. Unset it, or set it to egl, osmesa or glfw.") from None
    # PyOpenGL fails in many ways when its library is missing.
    raise InputError(NO_GL.format(error)) from None

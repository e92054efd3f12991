"""Fixed exposure, white balance and focus. Each function gives a sentence for what did not take effect."""

import sys
from typing import NamedTuple

import cv2

from so101d.core.settings import CameraSettings

# What OpenCV reads from a control that the device does not have.
_ABSENT = -1


class _Control(NamedTuple):
    value: int
    mode: int
    manual: int


# The modes are numbered as in V4L2.
_CONTROLS = {
    "exposure": _Control(cv2.CAP_PROP_EXPOSURE, cv2.CAP_PROP_AUTO_EXPOSURE, manual=1),
    "white_balance": _Control(cv2.CAP_PROP_WB_TEMPERATURE, cv2.CAP_PROP_AUTO_WB, manual=0),
    "focus": _Control(cv2.CAP_PROP_FOCUS, cv2.CAP_PROP_AUTOFOCUS, manual=0),
}


def fix_controls(video: cv2.VideoCapture, camera: CameraSettings) -> str:
    if not (wanted := _wanted(camera)):
        return ""
    # Some cameras reset their controls when the stream starts.
    video.read()
    ignored = []
    for key, value in wanted.items():
        control = _CONTROLS[key]
        video.set(control.mode, control.manual)
        accepted, found = video.set(control.value, value), video.get(control.value)
        if video.get(control.mode) not in (control.manual, _ABSENT) and (accepted or found > 0):
            ignored.append(f"`{key}: {value:g}` (it stays automatic)")
        elif abs(found - value) > 0.5 or not accepted:
            ignored.append(f"`{key}: {value:g}` ({f'it has {found:g}' if found > 0 else 'not accepted'})")
    remedy = (
        "`v4l2-ctl --list-ctrls -d DEVICE` lists the values that it takes."
        if sys.platform == "linux"
        else "On macOS, set this with the camera's own software."
    )
    return f"the device ignored {', '.join(ignored)}. {remedy}" if ignored else ""


def unavailable_controls(camera: CameraSettings) -> str:
    keys = ", ".join(f"`{key}`" for key in _wanted(camera))
    return keys and (
        f"ignored {keys}, which a file, a pipe or a URL cannot take. Set this on the camera itself, and "
        "remove it from the configuration."
    )


def _wanted(camera: CameraSettings) -> dict[str, float]:
    return {key: value for key in _CONTROLS if (value := getattr(camera, key)) is not None}

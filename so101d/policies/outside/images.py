"""Which of the arm's cameras feeds which input of a policy, and at what size."""

import logging
from collections.abc import Mapping

import numpy as np

from so101d.core.errors import InputError
from so101d.core.policy import Image
from so101d.policies.outside.suffix import Resize

Size = tuple[int, int]

log = logging.getLogger(__name__)


class CameraMap:
    """`wanted` holds the policy's camera names, each with its (width, height) if it has one."""

    def __init__(
        self, wanted: Mapping[str, Size | None], renames: Mapping[str, str], resize: Resize | None
    ) -> None:
        for name in renames:
            if name not in wanted:
                raise InputError(
                    f"The option `camera.{name}` names no camera of the policy, which has: "
                    f"{', '.join(wanted) or 'none'}. Write camera.POLICY_NAME=CONFIGURED_NAME."
                )
        self._resize = resize
        self._sizes = {name: None if resize == "none" else size for name, size in wanted.items()}
        self._sources = {name: source for name in wanted if (source := renames.get(name, name))}

    def require_all(self) -> None:
        """For a policy that cannot do without any of its cameras."""
        for name in self._sizes:
            if name not in self._sources:
                raise InputError(
                    f"This policy cannot run without its camera `{name}`, so the option `camera.{name}` "
                    f"may not be empty. Write camera.{name}=CONFIGURED_NAME."
                )

    def needs(self) -> tuple[str, ...] | dict[str, Size]:
        """The `cameras` of a `Spec`."""
        exact = {
            source: size for name, source in self._sources.items() if (size := self._sizes[name]) is not None
        }
        sources = tuple(dict.fromkeys(self._sources.values()))
        return exact if exact and not self._resize and len(exact) == len(sources) else sources

    def announce(self) -> None:
        for name, size in self._sizes.items():
            if name in self._sources:
                how = f" at {size[0]}x{size[1]}" if size else ""
                how += f" ({self._resize})" if size and self._resize else ""
                log.info("Camera %s feeds the policy's %s%s", self._sources[name], name, how)
            else:
                log.info("No camera feeds the policy's %s", name)

    def pick(self, images: Mapping[str, Image]) -> dict[str, Image]:
        """The frames under the policy's names."""
        return {name: self._frame(name, source, images) for name, source in self._sources.items()}

    def _frame(self, name: str, source: str, images: Mapping[str, Image]) -> Image:
        if source not in images:
            raise InputError(
                f"The policy needs the camera `{source}`, and got: {', '.join(images) or 'none'}. "
                f"Add that camera, or name another with the option camera.{name}=NAME."
            )
        frame, size = images[source], self._sizes[name]
        height, width = frame.shape[:2]
        if size is None or size == (width, height):
            return frame
        if self._resize is None:
            raise InputError(
                f"The policy needs the camera `{source}` at {size[0]}x{size[1]}, and got {width}x{height}. "
                "Set that size, or add the option resize=pad or resize=stretch."
            )
        return _padded(frame, size) if self._resize == "pad" else _stretched(frame, size)


def _stretched(frame: Image, size: Size) -> Image:
    import cv2  # It is large, and most models need no resizing.

    return np.asarray(cv2.resize(frame, size, interpolation=cv2.INTER_AREA), dtype=np.uint8)


def _padded(frame: Image, size: Size) -> Image:
    """Scaled to fit and centred on black, with the rounding of openpi's `resize_with_pad`."""
    ratio = max(frame.shape[1] / size[0], frame.shape[0] / size[1])
    width, height = max(1, int(frame.shape[1] / ratio)), max(1, int(frame.shape[0] / ratio))
    left, top = (size[0] - width) // 2, (size[1] - height) // 2
    canvas = np.zeros((size[1], size[0], 3), dtype=np.uint8)
    canvas[top : top + height, left : left + width] = _stretched(frame, (width, height))
    return canvas

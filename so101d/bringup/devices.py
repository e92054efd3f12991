"""This machine's serial ports and cameras, by names that survive a reboot."""

import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

ROOT = Path("/")
_PORTS = ("ttyACM*", "ttyUSB*", "tty.usbmodem*", "tty.usbserial*", "tty.wchusbserial*")
_FOLLOWS_PLUG_ORDER = re.compile(r"(ttyACM|ttyUSB|video)\d+")
_CAMERA_INDICES = range(4)


def find_ports() -> list[str]:
    return list(_port_names().values())


def find_cameras() -> list[str | int]:
    return list(_camera_names().values()) if sys.platform == "linux" else list(_CAMERA_INDICES)


def better_name(source: str | int) -> str | None:
    """A stable name for a device that is named by its place in the plug order."""
    device = _device(source)
    if not _FOLLOWS_PLUG_ORDER.fullmatch(device.name):
        return None
    name = (_port_names() | _camera_names()).get(device, str(device))
    return None if name == str(device) else name


def usb_hub(source: str | int) -> str | None:
    """The kernel's name for the hub that a camera hangs on, such as `1-1`, or `usb1` for a root hub."""
    interface = ROOT / "sys/class/video4linux" / _device(source).resolve().name / "device"
    return interface.resolve().parent.parent.name if interface.exists() else None


def users_of(port: str) -> list[str]:
    """The programs that have the port open. LeRobot takes no lock, so opening it would not tell."""
    device, users = Path(port).resolve(), []
    for process in (ROOT / "proc").glob("[0-9]*"):
        with suppress(OSError):
            opened = _targets((process / "fd").iterdir())
            # Whoever provides a pseudo-terminal has it open too.
            if device in opened and not any(each.name == "ptmx" for each in opened):
                ours = b"so101d.control" in (process / "cmdline").read_bytes().split(b"\0")
                name = "so101d" if ours else (process / "comm").read_text().strip()
                users.append(f"{name} (process {process.name})")
    return users


def has_brltty() -> bool:
    """This braille service takes CH340, CP2102 and FTDI adapters for displays, and their ports vanish."""
    return any(any((ROOT / folder).glob("udev/rules.d/*brltty*.rules")) for folder in ("lib", "usr/lib"))


def _targets(links: Iterable[Path]) -> set[Path]:
    targets = set()
    for link in links:
        with suppress(OSError):
            targets.add(link.readlink())
    return targets


def _device(source: str | int) -> Path:
    return ROOT / f"dev/video{source}" if isinstance(source, int) else Path(source)


def _port_names() -> dict[Path, str]:
    devices = sorted(device for pattern in _PORTS for device in (ROOT / "dev").glob(pattern))
    return _stable_names(devices, _links("serial/by-id/*"), _links("serial/by-path/*"))


def _camera_names() -> dict[Path, str]:
    # A camera's other nodes carry metadata, and a Pi's codecs are video devices too.
    by_id, by_path = _links("v4l/by-id/*-video-index0"), _links("v4l/by-path/*usb*-video-index0")
    devices = by_id | by_path if (ROOT / "dev/v4l").is_dir() else (ROOT / "dev").glob("video[0-9]*")
    return _stable_names(sorted(devices), by_id, by_path)


def _links(pattern: str) -> dict[Path, Path]:
    return {link.resolve(): link for link in sorted((ROOT / "dev").glob(pattern), reverse=True)}


def _stable_names(devices: list[Path], by_id: dict[Path, Path], by_path: dict[Path, Path]) -> dict[Path, str]:
    """Twins without serial numbers share one by-id link, which then leads to whichever came last."""
    links = by_id | by_path if by_path.keys() - by_id.keys() else by_path | by_id
    return {device: str(links.get(device, device)) for device in devices}

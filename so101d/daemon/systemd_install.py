"""Installing the systemd unit, the udev rules and the service's user. It starts no daemon."""

import shlex
import stat
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from so101d.core.errors import Error
from so101d.files.disk import write_atomically

_SOURCES = Path(__file__).parent / "systemd"
_FOLDERS = {
    "so101d@.service": "etc/systemd/system",
    "70-so101d.rules": "etc/udev/rules.d",
    "so101d.conf": "etc/sysusers.d",
}
_UNITS_PYTHON = "/opt/so101d/bin/python"
# The unit's PrivateTmp hides these.
_HIDDEN = (Path("/tmp"), Path("/var/tmp"))
_COMMANDS = (
    ("systemd-sysusers", "so101d.conf"),
    ("systemctl", "daemon-reload"),
    ("udevadm", "control", "--reload"),
    ("udevadm", "trigger", "--subsystem-match=tty", "--subsystem-match=usb-serial"),
)


def install(root: Path | None, dry_run: bool) -> Iterator[str]:
    """Gives each step before it is taken. Under a `root` of one's own, no command is run."""
    python = '"' + sys.executable.replace("%", "%%") + '"'
    for name, folder in _FOLDERS.items():
        path = (root or Path("/")) / folder / name
        text = (_SOURCES / name).read_text("utf-8").replace(_UNITS_PYTHON, python)
        yield f"write {path}"
        if dry_run:
            yield "".join(f"    {line}".rstrip() + "\n" for line in text.splitlines())
        else:
            write_atomically(path, text.encode())
            path.chmod(0o644)
    for command in () if root else _COMMANDS:
        yield f"run {shlex.join(command)}"
        if not dry_run:
            _run(command)


def out_of_reach() -> str | None:
    """Why the service's user could not run this installation, if it could not."""
    for path in (Path(sys.executable), Path(sys.executable).resolve(), Path(__file__).resolve()):
        for folder in reversed(path.parents):
            if folder in _HIDDEN or not folder.stat().st_mode & stat.S_IXOTH:
                return (
                    f"The service's user cannot enter {folder}, so it could not run {path}. "
                    "Install so101d in /opt/so101d, with the system's Python. See docs/guides/service.md."
                )
    return None


def _run(command: tuple[str, ...]) -> None:
    try:
        subprocess.run(command, check=True, stdin=subprocess.DEVNULL)
    except (OSError, subprocess.CalledProcessError) as error:
        raise Error(
            f"`{shlex.join(command)}` failed: {error}. The files are in place; check that systemd and udev "
            "are running, and install again."
        ) from None

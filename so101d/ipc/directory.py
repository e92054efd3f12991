"""Which daemons run on this machine, and where each one's socket is.

Each keeps PID.sock and PID.json in a folder that only its user can enter, or under systemd its group too.
"""

import fcntl
import os
import socket
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from so101d.core.errors import Error
from so101d.core.settings import Settings

_SERVICES = Path("/run/so101d")


class Owner(msgspec.Struct, frozen=True):
    pid: int
    command: str
    port: str
    socket: str
    # In a pair, the second follower's.
    other_ports: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"`so101d {self.command}` (process {self.pid})"


class Listing:
    """This daemon's entry. Raises if another daemon has the arm."""

    def __init__(self, command: str, settings: Settings) -> None:
        folder, ports = _own_folder(), [station.follower.port for station in settings.stations.values()]
        self._file = folder / f"{os.getpid()}.json"
        self.owner = Owner(
            os.getpid(), command, ports[0], str(self._file.with_suffix(".sock")), tuple(ports[1:])
        )
        self.socket = socket.socket(socket.AF_UNIX)
        try:
            folder.mkdir(mode=0o700, exist_ok=True)
            if not _is_private(folder):
                raise Error(f"{folder} belongs to another user, or all may write to it. Remove it.")
            # systemd-tmpfiles ages old files out of /tmp, but not those in a locked folder.
            self._folder = os.open(folder, os.O_RDONLY)
            fcntl.flock(self._folder, fcntl.LOCK_SH)
            Path(self.owner.socket).unlink(missing_ok=True)
            self.socket.bind(self.owner.socket)
            Path(self.owner.socket).chmod(0o660)
            self.socket.listen()
            self._file.write_bytes(msgspec.json.encode(self.owner))
        except OSError as error:
            raise Error(f"Cannot make the control socket in {folder}: {error}. Check that folder.") from None
        # Listed first and looked up second, so that of two that start together neither is missed.
        for port in ports:
            if other := next((each for each in owners(port) if each != self.owner), None):
                self.close()
                raise Error(
                    f"{other} has the arm on {port}. Give it commands with `so101d ctl`, or stop it first."
                )

    def close(self) -> None:
        self.socket.close()
        _remove(self._file)
        os.close(self._folder)


def owners(port: str | None = None) -> Iterator[Owner]:
    """The live daemons, or the one whose follower is on `port`, under any of its names."""
    for folder in dict.fromkeys([_own_folder(), *_SERVICES.glob("*")]):
        trusted = folder.parent == _SERVICES or _is_private(folder)
        for file in sorted(folder.glob("*.json")) if trusted else ():
            with suppress(OSError, msgspec.DecodeError):
                owner = msgspec.json.decode(file.read_bytes(), type=Owner)
                devices = map(os.path.realpath, (owner.port, *owner.other_ports))
                wanted = port is None or os.path.realpath(port) in devices
                if wanted and _listens(owner, file):
                    yield owner


def _listens(owner: Owner, file: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        try:
            probe.connect(owner.socket)
        except (ConnectionRefusedError, FileNotFoundError):
            _remove(file)
            return False
        except BlockingIOError:
            # Too busy to accept, but there.
            pass
    return True


def _own_folder() -> Path:
    # Not XDG_RUNTIME_DIR, which one login has and the next, under cron or sudo, does not.
    return Path(os.environ.get("RUNTIME_DIRECTORY") or f"/tmp/so101d-{os.getuid()}")


def _is_private(folder: Path) -> bool:
    with suppress(OSError):
        found = folder.lstat()
        return found.st_uid == os.getuid() and not found.st_mode & stat.S_IWOTH
    return False


def _remove(file: Path) -> None:
    for path in (file, file.with_suffix(".sock")):
        path.unlink(missing_ok=True)

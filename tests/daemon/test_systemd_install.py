import configparser
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from so101d.daemon import systemd_install
from so101d.ipc.realtime import CONTROL_PRIORITY

UNIT = "etc/systemd/system/so101d@.service"
# It stays root until it looks for the daemon, since Python and the checkout may be closed to other users.
AS_ANOTHER_USER = """
import os, pathlib, sys
import so101d.client
from so101d.cli.app import main
from so101d.ipc import directory

directory._SERVICES = pathlib.Path(sys.argv.pop(1))
group, find = int(sys.argv.pop(1)), so101d.client.owners


def find_as_another_user(port):
    os.setgroups([group])
    os.setgid(61001)
    os.setuid(61001)
    return find(port)


so101d.client.owners = find_as_another_user
main()
"""


def tool(name):
    if not shutil.which(name):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{name} is not installed")
    return name


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("root")
    subprocess.run([sys.executable, "-m", "so101d", "service", "install", "--root", root], check=True)
    return root


@pytest.fixture(scope="module")
def service(root):
    unit = configparser.ConfigParser(interpolation=None)
    unit.read(root / UNIT)
    return unit["Service"]


def test_systemd_has_nothing_to_say_of_the_unit(root):
    instance = root / UNIT.replace("@", "@left")
    result = subprocess.run([tool("systemd-analyze"), "verify", instance], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    # An unknown key or a bad value is only a warning.
    assert "so101d" not in result.stdout + result.stderr


def test_sysusers_makes_the_user_and_groups_that_the_unit_names(root, service):
    if os.geteuid() != 0:
        pytest.skip("systemd-sysusers needs root, even for a scratch folder")
    subprocess.run([tool("systemd-sysusers"), f"--root={root}"], check=True)
    users, groups = (
        [line.split(":")[0] for line in (root / "etc" / name).read_text().splitlines()]
        for name in ("passwd", "group")
    )
    assert service["User"] in users
    assert {service["Group"], service["SupplementaryGroups"]} <= set(groups)


def test_the_unit_fits_the_daemon(service):
    assert int(service["LimitRTPRIO"]) >= CONTROL_PRIORITY
    result = subprocess.run(
        shlex.split(service["ExecStart"].replace("%i", "-")), capture_output=True, text=True
    )
    assert "/etc/so101d/-/so101d.yaml" in result.stderr
    assert result.returncode == int(service["RestartPreventExitStatus"])


def test_a_dry_run_prints_the_files_and_changes_nothing(cli, tmp_path):
    result = cli("service", "install", "--dry-run", "--root", "image")
    assert result.returncode == 0
    assert f"write image/{UNIT}" in result.stdout
    assert 'ID_MM_DEVICE_IGNORE}="1"' in result.stdout
    assert not list(tmp_path.iterdir())


def test_a_root_that_cannot_be_written_is_named(cli, tmp_path):
    (tmp_path / "image").write_text("")
    result = cli("service", "install", "--root", "image")
    assert result.returncode == 1
    assert f"Cannot write image/{UNIT}" in result.stderr


def test_a_python_that_the_service_could_not_run_is_noticed(monkeypatch, tmp_path):
    tmp_path.chmod(0o700)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    assert str(tmp_path / "python") in systemd_install.out_of_reach()


@pytest.mark.skipif(os.geteuid() != 0, reason="acting as another user needs root")
def test_a_member_of_the_group_can_command_the_service_and_nobody_else(bench, service, monkeypatch):
    group, stranger = 61002, 61003
    with tempfile.TemporaryDirectory() as services:
        Path(services).chmod(0o755)
        folder = Path(services) / "left"
        folder.mkdir()
        os.chown(folder, -1, group)
        # The set-group-ID bit stands in for the unit's Group.
        folder.chmod(int(service["RuntimeDirectoryMode"], 8) | 0o2000)
        with monkeypatch.context() as patch:
            patch.setenv("RUNTIME_DIRECTORY", str(folder))
            umask = os.umask(int(service["UMask"], 8))
            daemon = bench.start("serve")
            os.umask(umask)
        daemon.expect("Mode: idle")

        def ctl(member_of):
            command = [sys.executable, "-c", AS_ANOTHER_USER, services, str(member_of), "ctl", "teleop"]
            return subprocess.run(command, capture_output=True, text=True, cwd=services)

        assert "join its group" in ctl(stranger).stderr
        assert not bench.follower.goals()
        result = ctl(group)
        assert result.returncode == 0, result.stderr
        bench.follower.wait_for_goals(1)

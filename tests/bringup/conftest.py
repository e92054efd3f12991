import pytest

from so101d.bringup import devices


class Tree:
    """Stands in for the machine's /dev and /sys."""

    def __init__(self, root):
        self.root = root

    def add(self, device, *links, to=None):
        path = self.root / "dev" / device
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(to) if to else path.touch()
        for link in map((self.root / "dev").joinpath, links):
            link.parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(path)
        return path


@pytest.fixture
def tree(tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "ROOT", tmp_path / "root")
    return Tree(tmp_path / "root")


@pytest.fixture(autouse=True)
def lerobot_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_LEROBOT_CALIBRATION", str(tmp_path / "lerobot"))
    return tmp_path / "lerobot"

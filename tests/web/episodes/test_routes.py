"""The episode browser's routes, in `dataset view` and under a daemon."""

import http.client
import json
import signal
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing

import psutil

from so101d.web.episodes.link import MAX_WAITING
from tests.datasets.layouts import write_v21
from tests.rig import wait_until

TOKEN = "0123456789abcdef"


def worker_of(program):
    children = psutil.Process(program.process.pid).children(recursive=True)
    return next(each for each in children if "so101d.web.episodes" in each.cmdline())


def test_the_viewer_opens_a_hub_id_read_only_and_is_guarded(view, tmp_path, monkeypatch):
    cache = tmp_path / "hub/datasets--me--pick"
    write_v21(cache / "snapshots" / ("a" * 40))
    (cache / "refs").mkdir()
    (cache / "refs/main").write_text("a" * 40)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("SO101D_TOKEN", TOKEN)
    viewer = view("me/pick")

    def ask(path, method="GET", **headers):
        with closing(http.client.HTTPConnection("127.0.0.1", viewer.port, timeout=60)) as connection:
            connection.request(method, path, headers={"Authorization": f"Bearer {TOKEN}"} | headers)
            response = connection.getresponse()
            response.body = response.read()
            return response

    page = ask("/episodes", Authorization="")
    assert page.status == 200
    assert "default-src 'none'" in page.headers["content-security-policy"]
    path = "/api/v1/episodes?dataset=me/pick"
    assert ask(path, Authorization="").status == ask("/api/v1/datasets", Authorization="").status == 401
    assert ask(path, Host="other.test").status == ask(path, Origin="http://other.test").status == 403
    assert ask(f"/api/v1/episodes?dataset={tmp_path}").status == 403
    listing = json.loads(ask(path).body)
    assert len(listing["episodes"]) == 3
    query = f"dataset=me/pick&version={listing['version']}"
    assert b"dataset pull me/pick" in ask(f"/api/v1/episodes/0/label?{query}&outcome=success", "POST").body
    assert ask(f"/api/v1/episodes/0/drop?{query}").status == 405
    assert b"`version` is missing" in ask("/api/v1/episodes/0/drop?dataset=me/pick", "POST").body
    assert b"`count`" in ask(f"/api/v1/episodes/0/pictures?{query}&row=0&count=9999").body

    worker = worker_of(viewer)
    viewer.process.send_signal(signal.SIGINT)
    assert viewer.process.wait(30) == 0
    wait_until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)


def test_the_viewer_names_a_folder_that_is_no_dataset(cli):
    result = cli("dataset", "view", ".")
    assert (result.returncode, result.stdout) == (2, "")
    assert "Give the folder of a LeRobot dataset" in result.stderr


def test_a_stuck_worker_holds_up_no_stop_and_is_replaced(site):
    write_v21(site.folder / "data/browsed")
    write_v21(site.folder / "private")
    (site.folder / "data/linked").symlink_to(site.folder / "private")

    def list_it(name="data/browsed"):
        return site.ask("GET", f"/api/v1/episodes?dataset={name}").status

    assert site.get("datasets") == {"datasets": ["data/browsed"], "daemon": True}
    assert {list_it(name) for name in ("data/linked", "data/../private", site.folder / "private")} == {403}
    assert list_it() == 200
    worker = worker_of(site.daemon)
    assert worker.nice() > worker.parent().nice() or worker.nice() == 19
    worker.suspend()
    with ThreadPoolExecutor(MAX_WAITING + 1) as pool:
        try:
            asked = [pool.submit(list_it) for _ in range(MAX_WAITING + 1)]
            assert next(as_completed(asked)).result() == 429
            assert site.command("hold") == (200, None)
        finally:
            worker.kill()
        assert sorted(each.result() for each in asked) == [200] * (MAX_WAITING - 1) + [429, 503]

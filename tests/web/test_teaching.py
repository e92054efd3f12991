"""Fitting, trials and jogging over HTTP."""

import json
import os
import time

import pytest

from so101d.files.config import load_settings
from so101d.web.choices import NotAllowedError, dataset_path
from tests.datasets.samples import record
from tests.rig import wait_until
from tests.stalls import SAFETY
from tests.web.serving import fit_processes, leave_idle_priority

ROLL = {"axes": [0, 0, 0, 0, 1, 0], "space": "joints", "speed": "slow"}


@pytest.fixture(scope="module")
def shown(site):
    return record(site.folder / "data/shown", range(40), cameras={}, units="degrees")


def post(site, path, **body):
    response = site.ask("POST", f"/api/v1/{path}", json.dumps(body))
    return response.status, json.loads(response.body)


def test_a_fit_runs_at_idle_priority_one_at_a_time_and_can_be_cancelled(site, shown):
    assert post(site, "fit", dataset="data/shown", kind="mlp")[1]["fit"]["state"] == "running"
    (process,) = fit_processes(site)
    wait_until(lambda: os.sched_getscheduler(process.pid) == os.SCHED_IDLE)
    assert post(site, "fit", dataset="data/shown", kind="nearest")[0] == 409
    assert json.loads(site.ask("DELETE", "/api/v1/fit").body)["fit"]["state"] == "cancelled"
    wait_until(lambda: leave_idle_priority(site) or not fit_processes(site))
    assert not list(shown.parent.glob("*mlp*"))


def test_a_fitted_policy_is_offered_and_loads_without_moving_the_arm(site, shown):
    post(site, "fit", dataset="data/shown", kind="nearest")
    wait_until(lambda: leave_idle_priority(site) or site.get("fit")["fit"]["state"] != "running")
    fit = site.get("fit")["fit"]
    assert (fit["state"], fit["policy"]) == ("done", "data/shown-nearest-1.fitted"), fit
    assert fit["policy"] in site.get("rig")["fitted"]
    site.do("release")
    site.do("policy", name=fit["policy"], paused=True)
    status = site.status()
    assert (status["mode"], status["policy"]["name"]) == ("idle", fit["policy"]), SAFETY
    assert "from its start pose" in status["resumes"]


def test_only_our_kinds_and_files_in_the_folders_are_reached(site, shown):
    (shown.parent / "folder.fitted").mkdir()
    (shown.parent / "link.fitted").symlink_to(site.folder / "mine.py")
    for name in ("data/folder.fitted", "data/link.fitted", "data/../mine.py:wave", "data/absent.fitted"):
        assert site.command("policy", name=name)[0] == 403
    assert post(site, "fit", dataset="data/../data/shown", kind="nearest")[0] == 403
    assert post(site, "fit", dataset="data/shown", kind="mine.py")[0] == 400
    assert post(site, "fit", dataset="data/shown") == (400, {"error": "The body needs `kind`."})


def test_jog_buttons_never_start_the_arm_and_late_ones_move_nothing(site):
    site.do("hold")
    assert post(site, "jog", **ROLL)[0] == 409
    before = site.status()["stamp"]
    site.do("jog")
    site.reach("active")
    goal = site.status()["joints"]["wrist_roll"]["goal"]
    time.sleep(0.5)
    assert "too slow" in post(site, f"jog?stamp={before}", **ROLL)[1]["error"]
    assert post(site, "jog", axes=[2, 0, 0, 0, 0, 0]) == (400, {"error": "`axes[0]` must be at most 1."})
    assert post(site, "jog", **ROLL, arm="left")[0] == 400
    assert site.status()["joints"]["wrist_roll"]["goal"] == goal, SAFETY
    wait_until(lambda: post(site, "jog", **ROLL) and site.status()["joints"]["wrist_roll"]["goal"] > goal)


def test_a_late_command_neither_skips_the_reset_nor_reaches_another_episode(site):
    site.do("teleop")
    site.do("record", dataset="data/late", task="Wait", episode_seconds=0.1, reset_seconds=60)
    wait_until(lambda: site.status()["recording"]["phase"] == "resetting")
    assert site.command("next?phase=recording")[0] == 409
    assert [site.command(f"success?episode={number}")[0] for number in (1, 0)] == [409, 200]
    assert post(site, "fit", dataset="data/late", kind="nearest")[0] in (400, 409)
    assert site.status()["recording"]["phase"] == "resetting"
    site.do("end")
    assert site.status()["last_recording"]["episodes"] == 1


def test_a_fresh_configuration_has_a_folder_of_its_own_that_can_be_turned_off(tmp_path):
    config = tmp_path / "so101d.yaml"
    config.write_text(fresh := "follower: {port: arm, calibration: arm.json}\n")
    assert dataset_path("dashboard/tape", load_settings(config).web) == tmp_path / "dashboard-data/tape"
    config.write_text(fresh + "web: {datasets: {}}\n")
    with pytest.raises(NotAllowedError):
        dataset_path("dashboard/tape", load_settings(config).web)

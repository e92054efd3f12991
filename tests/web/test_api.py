import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from so101d import end_effector
from so101d.sim.faults import inject
from so101d.sim.painter import draw
from tests.rig import wait_until
from tests.stalls import SAFETY
from tests.web.serving import program

ROOT = Path(__file__).parents[2]
TASK = '<img src=x onerror="alert(1)"> $(id) \r\nSet-Cookie: a=b é'


def samples(site):
    families = text_string_to_metric_families(site.ask("GET", "/metrics").body.decode())
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}


def test_a_picture_is_what_the_camera_sees_and_none_is_given_once_it_stops(site):
    site.do("hold")
    wait_until(lambda: site.ask("GET", "/api/v1/cameras/side").status == 200)
    with site.stream("cameras/side") as stream:
        picture = cv2.imdecode(np.frombuffer(stream.recv(30), np.uint8), cv2.IMREAD_COLOR)
        assert cv2.absdiff(picture, draw("side", site.bench.rig.degrees())).mean() < 4
        inject(site.bench.rig, "side unplug")
        wait_until(lambda: stream.send("next") or stream.recv(30) == b"")
    assert site.ask("GET", "/api/v1/cameras/side").status == 503
    wait_until(lambda: samples(site)["so101d_camera_up", "side"] == 0)
    inject(site.bench.rig, "side plug")
    assert "up, side" in site.get("cameras/wrist")["error"]


def test_a_named_policy_runs_and_stop_holds_it(site):
    site.do("policy", name="wave", task=TASK)
    site.reach("active")
    assert {"name": "wave", "spec": "mine.py:wave", "task": TASK, "episode": None}.items() <= site.status()[
        "policy"
    ].items()
    site.do("stop")
    assert site.status()["mode"] == "hold"
    assert site.bench.follower.torque() == [1] * 6, SAFETY


def test_a_stop_does_not_wait_for_a_policy_that_is_loading(site):
    site.do("teleop")
    with ThreadPoolExecutor() as pool:
        loading = pool.submit(site.command, "policy", name="stuck")
        wait_until((site.folder / "loading").exists)
        site.do("hold")
        assert site.status()["mode"] == "hold"
        assert loading.result() == (409, "A later command came before this one took effect.")


def test_stops_that_come_together_all_succeed(site):
    site.do("teleop")
    with ThreadPoolExecutor(12) as pool:
        assert set(pool.map(site.command, ["hold"] * 24)) == {(200, None)}


def test_a_command_that_a_stop_overtakes_on_its_way_is_void(site):
    head = (
        "POST /api/v1/commands/teleop HTTP/1.1\nHost: localhost\nContent-Length: 2\nExpect: 100-continue\n\n"
    )
    with site.raw(head) as slow:
        assert b"100 Continue" in slow.recv(100)
        site.do("hold")
        slow.sendall(b"{}")
        assert b"409" in slow.recv(100)
    assert site.status()["mode"] == "hold"


def test_a_slow_reader_gets_the_newest_state_and_no_queue(site):
    site.do("hold")
    with site.stream("live") as stream:
        first = json.loads(stream.recv(30))
        later = first["status"]["ticks"] + 20
        wait_until(lambda: site.status()["ticks"] > later)
        stream.send("next")
        second = json.loads(stream.recv(30))
    assert second["status"]["ticks"] > later
    assert second["recent"]["pose_degrees"] == pytest.approx(site.bench.rig.degrees(), abs=3)
    for key in ("pose", "goal"):
        tip = end_effector(second["recent"][f"{key}_degrees"])[:3]
        assert second["recent"][f"{key}_points"]["tip"] == pytest.approx(tip)
    assert second["recent"]["stages_ms"].keys() == second["status"]["stages_ms"].keys()


def test_promtool_accepts_the_metrics(site):
    text = site.ask("GET", "/metrics").body
    result = subprocess.run([program("promtool"), "check", "metrics"], input=text, capture_output=True)
    assert (result.returncode, result.stdout + result.stderr) == (0, b"")


def test_the_metrics_follow_the_arm(site):
    site.do("policy", name="wave")
    inject(site.bench.rig, "elbow_flex heat 60")
    wait_until(lambda: samples(site)["so101d_condition", "warm"] and samples(site)["so101d_mode", "active"])
    found = samples(site)
    assert 55 <= found["so101d_servo_temperature_celsius", "elbow_flex"] <= 61
    assert 0 < found["so101d_tick_seconds_bucket", "0.033333"] <= found["so101d_tick_seconds_count",]
    assert found["so101d_stage_seconds_sum", "read"] > 0
    assert found["so101d_policy_seconds_count",] > 0
    assert found["so101d_frame_age_seconds_count", "up"] > 0


def test_a_recording_can_be_replayed_and_every_metric_is_documented(site):
    site.do("teleop")
    site.do("record", dataset="data/pick", task=TASK)
    wait_until(lambda: site.status()["recording"]["phase"] == "recording")
    wait_until(lambda: site.status()["recording"]["seconds"] > 1)
    names = set(re.findall(r"# TYPE (\w+)", site.ask("GET", "/metrics").body.decode()))
    site.do("end")
    assert set(re.findall(r"so101d_\w+", (ROOT / "config/alerts.yaml").read_text())) <= names
    assert set(re.findall(r"`(so101d_\w+)`", (ROOT / "docs/reference/http-api.md").read_text())) == names
    # Episodes are saved at idle priority.
    wait_until(lambda: site.get("rig")["datasets"] == ["data/pick"], 120)
    wait_until(lambda: site.command("replay", dataset="data/pick", episode=0) == (200, None), 60)
    assert site.status()["policy"]["episode"] == 0


def test_the_alert_rules_fire_on_overruns_and_not_on_a_healthy_arm(tmp_path):
    def series(name, instance, step):
        return {"series": f'so101d_{name}_total{{instance="{instance}"}}', "values": f"0+{step}x20"}

    alert = {
        "exp_labels": {"severity": "warning", "instance": "busy"},
        "exp_annotations": {"summary": "busy ends 1% of its ticks late. Run `so101d report`."},
    }
    case = {
        "interval": "1m",
        "input_series": [
            *(series("ticks", instance, 1800) for instance in ("busy", "well")),
            *(series("overruns", *each) for each in (("busy", 18), ("well", 1))),
        ],
        "alert_rule_test": [{"eval_time": "15m", "alertname": "So101dOverruns", "exp_alerts": [alert]}],
    }
    rules = ROOT / "config/alerts.yaml"
    (tmp_path / "test.yaml").write_text(json.dumps({"rule_files": [str(rules)], "tests": [case]}))
    subprocess.run([program("promtool"), "check", "rules", rules], check=True)
    subprocess.run([program("promtool"), "test", "rules", tmp_path / "test.yaml"], check=True)


def test_a_command_that_the_network_held_up_does_not_undo_a_later_stop(site):
    site.do("teleop")
    seen = site.status()["stamp"]
    site.do("hold")
    assert site.ask("POST", f"/api/v1/commands/resume?stamp={seen}").status == 409
    assert site.ask("POST", "/api/v1/commands/resume?stamp=nan").status == 400
    assert site.status()["mode"] == "hold"

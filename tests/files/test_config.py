import codecs
import re
from pathlib import Path

import msgspec
import pytest

from so101d.core.addresses import revealed
from so101d.core.errors import Error, InputError
from so101d.files.config import load_settings, parse_settings, save_rest_pose

PROJECT = Path(__file__).parents[2]
ARM = "follower: {port: /dev/ttyACM0, calibration: follower.json}\n"
PATH = Path("/rig/arm.yaml")


def parse(text):
    return parse_settings(text.encode(), PATH)


def test_the_example_loads_and_its_commented_values_are_the_defaults():
    path = PROJECT / "config/so101d.yaml"
    example = load_settings(path)
    assert Path(example.follower.calibration).resolve() == PROJECT / "calibration/follower.json"
    uncommented = re.sub(r"(?m)^#( *[a-z_]+:)", r"\1", path.read_text())
    assert "\nlimits:" in uncommented
    assert parse_settings(uncommented.encode(), path) == example


def test_paths_are_relative_to_the_file():
    settings = parse(ARM + "cameras: {on: {source: ~/clip.mp4}, b: {source: '2', reference: b.ppm}}")
    assert settings.follower.calibration == "/rig/follower.json"
    assert [(name, each.source, each.reference) for name, each in settings.cameras.items()] == [
        ("on", str(Path.home() / "clip.mp4"), "/rig/snapshots/on.reference.ppm"),
        ("b", 2, "/rig/b.ppm"),
    ]


@pytest.mark.parametrize("encode", [lambda t: codecs.BOM_UTF8 + t.encode(), lambda t: t.encode("utf-16")])
def test_how_it_was_typed_or_saved_does_not_matter(encode):
    typed = "---\r\nUnits: Percent \r\ncameras:\r\nFOLLOWER:\r\n Port: ' /dev/ttyACM0'\r\n"
    typed += " calibration: follower.json\r\nrate_hz: 030\r\nlimits: {hot_c: '65', speed_deg_s: 3e2}"
    assert parse_settings(encode(typed), PATH) == parse(ARM + "units: percent")


def test_cameras_may_share_settings_through_an_alias():
    cameras = parse(
        ARM + "cameras: {top.rgb: &a {source: 0, rotation: ' -90'}, b: {<<: *a, source: 1}}"
    ).cameras
    assert [(name, each.rotation) for name, each in cameras.items()] == [("top.rgb", -90), ("b", -90)]
    assert cameras["top.rgb"].reference == "/rig/snapshots/top.rgb.reference.ppm"


@pytest.mark.parametrize(
    "rest", ["me:sesame@phone:81/video", "phone:81?token=sesame", "phone:81/pass=sesame"]
)
def test_only_the_cameras_own_process_gets_the_secrets_of_a_url(rest):
    settings = parse(ARM + f"cameras: {{up: {{source: 'RTSP://{rest}'}}}}")
    assert settings.cameras["up"].source == "rtsp://phone:81"
    assert "sesame" not in repr(settings) + msgspec.json.encode(settings).decode()
    assert revealed(settings.cameras["up"]).source == f"rtsp://{rest}"


@pytest.mark.parametrize(
    ("entry", "advice"),
    [
        ("source: http://phone/video?sesame", "in quotes"),
        ("source:http://me:sesame@phone", "in quotes"),
        ("source: http://me:a,sesame@phone", "in quotes"),
        ("source: 'http://me:sesame@phone", "line 2"),
        ("source: 'rtmp://me:sesame@phone'", "must start with"),
        *(
            (f"source: 'http://me:{bad}@phone'", "%40")
            for bad in ("1/sesame", "sesame#", "sesame?", "a sesame")
        ),
        ("source: 'http://me:sesame'", "HOST:PORT"),
        ("source: 'http://?sesame'", "HOST:PORT"),
    ],
)
def test_a_mistyped_url_is_not_repeated(entry, advice):
    with pytest.raises(InputError, match=advice) as refusal:
        parse(ARM + f"cameras: {{up: {{{entry}}}}}")
    assert "sesame" not in str(refusal.value)


def aliases(count, form):
    return "a0: &a0 {b: c}\n" + "".join(
        f"a{n + 1}: &a{n + 1} {form.format(f'*a{n}')}\n" for n in range(count)
    )


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ("rate: 30", "`rate` (did you mean `rate_hz`)"),
        ("limits: {sped_deg_s: 10}", "`limits.sped_deg_s`"),
        ("rate_hz: fast", "`rate_hz`"),
        ("rate_hz: true", "`rate_hz`"),
        ("rate_hz: 1:30", "`rate_hz`"),
        ("rate_hz: nan", "`rate_hz`"),
        ("rate_hz: 30\nrate_hz: 60", "`rate_hz` appears twice"),
        ("units: radians", "`units`"),
        *((f"limits: {{speed_deg_s: {bad}}}", "`limits.speed_deg_s`") for bad in (".nan", ".inf", -1, 0, 2)),
        ("limits: {warm_c: 66}", "`warm_c`"),
        ("limits: 5", "`limits`"),
        ("leader: {port: /dev/ttyACM1}", "`calibration`"),
        ("leader: {port: /dev/ttyACM0, calibration: a}", "`leader.port`"),
        ('leader: {port: "a\\0b", calibration: a}', "null"),
        ("cameras: {up: {source: 0}, side: {source: 1, fps: -1}}", "`cameras.side.fps`"),
        ("cameras: {up: {source: 0, width: 640}}", "`cameras.up`"),
        ("cameras: {a/b: {source: 0}}", "`cameras.a/b`"),
        ("cameras: {up: {source: 0}, side: {source: 0}}", "`cameras.side.source`"),
        ("\trate_hz: 30", "line 2"),
        ("limits: !!python/object:os.sep {}", "not valid YAML"),
        ("cameras: {..: {source: 0}}", "`cameras...`"),
        (
            "cameras: {up: {source: 0, rotation: 45}}",
            "`cameras.up.rotation` must be one of -90, 0, 90, 180, 270",
        ),
        ("cameras: {up: {source: 0, exposure: .nan}}", "`cameras.up.exposure`"),
        pytest.param(
            "limits: " + "[" * 20_000, "nested too deeply: more than 16 levels at line 2", id="deep"
        ),
        pytest.param("limits: " + "{a: " * 20 + "}" * 20, "nested too deeply", id="closed"),
        pytest.param(aliases(30, "[{0}]"), "nested too deeply", id="alias chain"),
        pytest.param(aliases(12, "[{0},{0},{0},{0},{0},{0},{0},{0}]"), "nested aliases", id="alias bomb"),
        pytest.param(
            aliases(7, "{{<<: [{0},{0},{0},{0},{0},{0},{0},{0}]}}"), "nested aliases", id="merge bomb"
        ),
        ("limits: &a [*a]", "inside itself"),
    ],
)
def test_an_error_names_the_file_and_the_key(text, key):
    with pytest.raises(InputError) as refusal:
        parse(ARM + text)
    assert str(refusal.value).startswith(str(PATH))
    assert key in str(refusal.value)


POSE = "rest_pose: [0.0, -99.0, 95.1, 70.0, 0.0, 2.0]"
BLOCK = "follower:  # é\n    port: p  # left\n    calibration: c  # mine"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (ARM, ARM.replace("}", f", {POSE}}}")),
        (BLOCK, f"{BLOCK}\n    {POSE}"),
        (
            f"\ufeff{BLOCK}\n# end\n".replace("\n", "\r\n"),
            f"\ufeff{BLOCK}\n    {POSE}\n# end\n".replace("\n", "\r\n"),
        ),
        (f"{BLOCK}\n    Rest_Pose: [1,2,3,4,5,6]  # old\n", f"{BLOCK}\n    {POSE}  # old\n"),
        (f"{BLOCK}\n    rest_pose:\nrate_hz: 60", f"{BLOCK}\n    {POSE}\nrate_hz: 60"),
        (f"{BLOCK}\n    rest_pose:" + "\n    - 1" * 6 + "\n# end\n", f"{BLOCK}\n    {POSE}\n# end\n"),
    ],
    ids=range(6),
)
def test_the_rest_pose_changes_nothing_else(tmp_path, before, after):
    path = tmp_path / "arm.yaml"
    path.write_bytes(before.encode())
    save_rest_pose(path, [-0.01, -99, 95.13, 70, 0, 2])
    assert path.read_bytes() == after.encode()
    had_one = parse(before).follower.rest_pose is not None
    assert [backup.read_bytes() for backup in tmp_path.glob("*.bak")] == [before.encode()] * had_one


@pytest.mark.parametrize(
    "content",
    [ARM.encode("utf-16"), b"leader: {port: l, calibration: &c c}\nfollower: {port: f, calibration: *c}"],
)
def test_a_file_that_cannot_be_edited_safely_is_left_alone(tmp_path, content):
    path = tmp_path / "arm.yaml"
    path.write_bytes(content)
    with pytest.raises(Error, match=r"yourself:\n  rest_pose: \[1.0, 1.0"):
        save_rest_pose(path, [1] * 6)
    assert path.read_bytes() == content


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("follower:\n\tport: a\n", "not with tabs"),
        ("```yaml\nrate_hz: 30\n```\n", "Remove any ``` lines"),
        ("follower:\n  port:\N{NO-BREAK SPACE}a\n  calibration: b\n", "a plain space follows each colon"),
    ],
)
def test_the_usual_slips_in_yaml_get_a_remedy(tmp_path, text, hint):
    (tmp_path / "so101d.yaml").write_text(text)
    with pytest.raises(InputError, match=hint):
        load_settings(tmp_path / "so101d.yaml")

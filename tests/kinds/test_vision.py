"""A task that has nothing in common with the simulation's: reach for a disc, wherever it lies."""

import gzip
import re
from pathlib import Path

import cv2
import numpy as np
import pytest
from msgspec.structs import replace

from so101d import Decline, Observation, load_policy
from so101d.core.errors import InputError
from so101d.datasets.episodes import Episode
from so101d.kinds import fit, policy_of, recipe_for
from so101d.kinds.base import Footage
from so101d.kinds.policy_file import Array, write_fitted

pytestmark = pytest.mark.slow

ROWS, SIZE = 90, (320, 240)
PLACES = np.random.default_rng(0).uniform((100, 80), (220, 160), (8, 2))
PLAIN = {"top": np.full((240, 320, 3), (40, 70, 60), np.uint8), "far": np.full((240, 320, 3), 170, np.uint8)}


def goal(place):
    return np.array([place[0] / 4, place[1] / 3, 20, 0, 0, 0])


def pictures(place, backgrounds=PLAIN, colour=(250, 220, 20)):
    """The far camera sees the table from the other side."""
    drawn = {name: background.copy() for name, background in backgrounds.items()}
    for picture, centre in zip(drawn.values(), (place, np.subtract(SIZE, place)), strict=False):
        cv2.circle(picture, np.int32(np.multiply(centre, 16)), 12 * 16, colour, -1, cv2.LINE_AA, 4)
    return drawn


def fitted(places=PLACES, backgrounds=PLAIN, **options):
    shares = np.sin(np.linspace(0, np.pi / 2, ROWS))[:, None] ** 2
    episodes = [Episode(at, *[np.float32(shares * goal(place))] * 2) for at, place in enumerate(places)]
    footage = Footage(
        dict.fromkeys(backgrounds, SIZE),
        lambda episode, camera, rows: [pictures(places[episode], backgrounds)[camera]] * len(rows),
    )
    return fit(episodes, "degrees", 30, recipe_for("vision", 30, **options), footage)


@pytest.fixture(scope="module")
def plain():
    return fitted()


def reached(policy, images_at):
    """Where an arm that does just as it is told is when the policy has no more to say."""
    state = np.zeros(6)
    for tick in range(2 * ROWS):
        try:
            state = policy(Observation(state, images_at(tick), time=tick / 30)).targets[1]
        except Decline:
            break
    return state


def first_answer(policy, images):
    return policy(Observation(np.zeros(6), images))


@pytest.mark.parametrize("place", [(160, 120), (105, 155), (215, 85)])
def test_it_reaches_places_that_were_never_shown(plain, place):
    images = pictures(place)
    assert reached(policy_of(plain), lambda _: images) == pytest.approx(goal(place), abs=1)


@pytest.mark.parametrize("gain", [0.8, 1.2])
def test_it_does_so_against_real_footage_with_noise_and_other_light(shared, gain):
    video = cv2.VideoCapture(str(shared / "video/wrist_camera.mp4"))
    backgrounds = {"top": cv2.resize(video.read()[1][..., ::-1], SIZE, interpolation=cv2.INTER_AREA)}
    picture = pictures((150, 110), backgrounds)["top"] * gain
    noisy = np.uint8(np.random.default_rng(0).normal(picture, 6).clip(0, 255))
    policy = policy_of(fitted(backgrounds=backgrounds))
    assert reached(policy, lambda _: {"top": noisy}) == pytest.approx(goal((150, 110)), abs=1.5)


def test_it_follows_a_thing_that_is_moved_and_remembers_one_that_is_hidden(plain):
    scenes = [pictures((130, 100)), pictures((180, 140)), PLAIN]
    arrived = reached(policy_of(plain), lambda tick: scenes[min(tick // 15, 2)])
    assert arrived == pytest.approx(goal((180, 140)), abs=1)


def test_one_camera_stands_in_where_the_other_cannot_see_the_thing(plain):
    images = pictures((130, 140)) | {"far": PLAIN["far"]}
    assert reached(policy_of(plain), lambda _: images) == pytest.approx(goal((130, 140)), abs=1.5)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda seen: seen | {"far": seen["far"] * 0}, "camera far shows a scene unlike"),
        (lambda seen: {"top": seen["far"], "far": seen["top"]}, "swapped"),
        (lambda seen: {"top": seen["top"]}, "camera far gives no picture"),
        (lambda _: PLAIN, "does not see the object"),
        (lambda _: pictures((15, 15)), "does not see the object"),
    ],
)
def test_it_declines_a_strange_scene_and_goes_on_once_that_is_mended(plain, change, reason):
    policy, seen = policy_of(plain), pictures((160, 120))
    with pytest.raises(Decline, match=reason):
        first_answer(policy, change(seen))
    assert first_answer(policy, seen).source in range(len(PLACES))


def test_it_declines_far_from_its_demonstrations(plain):
    with pytest.raises(Decline, match="the arm is far"):
        policy_of(plain)(Observation([0, 0, 0, 80, 0, 0], pictures((160, 120))))


def test_a_stochastic_choice_is_as_frequent_as_its_probability_says():
    policy, images = policy_of(fitted(select="softmax", temperature=3.0, neighbours=3)), pictures((160, 120))
    rng, answers = np.random.default_rng(0), []
    for _ in range(200):
        policy.reset(rng)
        answers.append(first_answer(policy, images))
    stated = {answer.source: answer.probability for answer in answers}
    assert len(stated) == 3 and sum(stated.values()) == pytest.approx(1)
    for source, probability in stated.items():
        assert np.mean([answer.source == source for answer in answers]) == pytest.approx(probability, abs=0.1)


def test_where_nothing_lies_differently_it_says_so_and_repeats_the_motion(capsys):
    policy, images = policy_of(fitted(PLACES[[0, 0, 0]])), pictures(PLACES[0])
    assert "No object was seen" in capsys.readouterr().err
    assert reached(policy, lambda _: images) == pytest.approx(goal(PLACES[0]), abs=1)


def test_it_says_what_each_camera_found(capsys):
    fitted([(100, 80), (160, 160), (220, 120)])
    top, far, warning = capsys.readouterr().err.splitlines()
    for line, name in ((top, "top"), (far, "far")):
        found = re.fullmatch(
            rf"Camera {name}: an object at x (.+) to (.+), y (.+) to (.+) pixels, in 3 of 3 starts.", line
        )
        assert list(map(int, found.groups())) == pytest.approx([100, 220, 80, 160], abs=2)
    assert "false ones" in warning


def test_a_demonstration_whose_object_is_out_of_sight_is_left_out(capsys):
    assert fitted([*PLACES, (400, 400)]).array("episodes", None, 2)[:, 0].tolist() == list(range(8))
    assert "hidden at the start: 8." in capsys.readouterr().err


def test_too_few_demonstrations_are_refused():
    with pytest.raises(InputError, match="needs 3 episodes"):
        fitted(PLACES[:2])


def test_arrays_that_do_not_fit_together_are_refused(plain, tmp_path):
    for name in plain.arrays.keys() - {"weights"}:
        write_fitted(tmp_path / "policy", replace(plain, arrays=plain.arrays | {name: Array.of([[1.0]])}))
        with pytest.raises(InputError, match="damaged"):
            load_policy(tmp_path / "policy")


def test_a_file_of_version_1_still_reaches_the_disc(tmp_path):
    (tmp_path / "vision").write_bytes(
        gzip.decompress((Path(__file__).parent / "data/v1/vision.gz").read_bytes())
    )
    policy, images = load_policy(tmp_path / "vision"), pictures((160, 120))
    assert policy.spec.cameras == {"top": SIZE, "far": SIZE}
    assert reached(policy, lambda _: images) == pytest.approx(goal((160, 120)), abs=1)


@pytest.mark.parametrize("name", ["numbered_v30", "numbered_v21"])
def test_it_is_fitted_on_lerobots_own_video(cli, shared, name):
    dataset = shared / "datasets" / name
    assert cli("fit", dataset, "--kind", "vision", "--units", "percent", "--out", "seeing").returncode == 0
    assert "LEAK: seeing" in cli("eval", dataset, "--policy", "seeing").stdout


def test_a_dataset_without_video_is_refused(cli, tmp_path):
    from tests.kinds.sweeps import line, write_dataset

    result = cli("fit", write_dataset(tmp_path / "blind", [line()]), "--kind", "vision", "--out", "seeing")
    assert result.returncode == 2 and "has no video" in result.stderr


def test_it_marks_the_object_in_each_picture(plain):
    policy = policy_of(plain)
    policy(Observation(np.zeros(6), pictures((130, 100))))
    places = {camera: (x * SIZE[0], y * SIZE[1]) for camera, x, y, _ in policy.marks}
    assert places == {"top": pytest.approx((130, 100), abs=2), "far": pytest.approx((190, 140), abs=2)}

import gzip
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

from so101d import kinds
from so101d.core.errors import InputError
from so101d.kinds.keypoints.poses import degrees_per_unit
from so101d.kinds.policy_file import write_fitted
from tests.kinds.keypoints.table import (
    BLUE,
    GREEN,
    RED,
    REST,
    YELLOW,
    Table,
    Thing,
    demonstrate,
    picture,
    recorded,
    save_backbone,
)

pytestmark = pytest.mark.slow
# Each has the brick's place and yaw, and the goal's place.
LAYOUTS = [
    (200 - 90j, -30, 180 + 110j),
    (260 - 70j, 10, 230 + 90j),
    (210 - 20j, 25, 170 + 140j),
    (250 - 10j, -15, 220 + 130j),
    (230 - 55j, 0, 200 + 100j),
]


def laid(place=240 - 40j, yaw=35, goal=210 + 120j):
    return Thing(RED, place, yaw), Thing(BLUE, goal, half=30 + 30j)


@pytest.fixture(scope="module")
def fit(tmp_path_factory):
    recipe = kinds.recipe_for("keypoints", 30, backbone=save_backbone(tmp_path_factory.mktemp("backbone")))
    return lambda episodes, footage, units="degrees": kinds.fit(episodes, units, 30, recipe, footage)


@pytest.fixture(scope="module")
def shown():
    """The second has a second try, and the last never grasps."""
    tables = [Table(*laid(*layout)) for layout in LAYOUTS]
    good = [demonstrate(table, [table.things], miss=at == 1) for at, table in enumerate(tables)]
    return [*good, demonstrate(Table(*laid(), slips=1), [laid()])]


@pytest.fixture(scope="module")
def fitted(fit, shown):
    return fit(*recorded(shown))


@pytest.fixture(scope="module")
def policy(fitted, tmp_path_factory):
    write_fitted(path := tmp_path_factory.mktemp("policy") / "brick", fitted)
    return kinds.load_fitted(path)


def test_it_does_the_task_in_a_new_layout_among_other_things_without_a_jump(policy):
    brick, goal = laid()
    table = Table(brick, goal, Thing(GREEN, 200 - 80j))
    actions, reasons = table.run(policy)
    assert abs(brick.place - goal.place) < 8 and table.closings == 1
    assert reasons == ["the task is done. Lay it out again for another run"]
    assert np.abs(np.diff(actions, axis=0)).max() < 6 and np.abs(actions[-1] - REST).max() < 3


def test_it_follows_an_object_that_is_moved_while_the_hand_is_on_its_way(policy):
    brick, goal = laid()
    table = Table(brick, goal)
    table.run(policy, each_tick=lambda tick: tick == 10 and setattr(brick, "place", 210 - 80j))
    assert abs(brick.place - goal.place) < 8 and table.closings == 1


def test_it_tries_again_after_a_miss_and_gives_up_after_three(policy):
    brick, goal = laid()
    Table(brick, goal, slips=1).run(policy)
    assert abs(brick.place - goal.place) < 8
    _, reasons = (table := Table(*laid(), slips=9)).run(policy, 30)
    assert table.closings == 3 and "failed to hold the object 3 times" in reasons[-1]


@pytest.mark.parametrize(
    ("things", "look", "reason"),
    [
        ([laid()[1], Thing(YELLOW, 240 - 40j)], picture, "does not see the object"),
        ([laid()[1], Thing(RED, 240 - 40j, half=30 + 40j)], picture, "does not see the object"),
        ([laid()[0]], picture, "does not see the goal"),
        ([*laid(), Thing(RED, 200 - 90j)], picture, "2 things look like the object"),
        (laid(place=330 - 200j), picture, "outside the area that the demonstrations cover"),
        (laid(), lambda things: picture(things) // 40, "camera front shows almost nothing"),
    ],
)
def test_it_declines_with_the_reason_and_does_not_move(policy, things, look, reason):
    actions, reasons = Table(*things).run(policy, 1, look=look)
    assert reason in reasons[-1] and (actions == REST).all()


def test_a_nudged_camera_is_registered_to_the_table(policy):
    brick, goal = laid()
    Table(brick, goal).run(policy, look=lambda things: np.roll(picture(things), (6, -8), (0, 1)))
    assert abs(brick.place - goal.place) < 8


def test_the_report_gives_the_error_the_area_the_odd_episodes_and_a_picture(policy, shown, tmp_path):
    text = "\n".join(policy.report(*recorded(shown), tmp_path / "brick"))
    assert "Camera front is fixed" in text and "finds it in 5 episodes" in text and "It should work" in text
    assert "cover x 187 to 245 mm" in text and "second try, which is not copied: 1." in text
    assert "Episode 5 disagrees" in text and (tmp_path / "brick.png").read_bytes().startswith(b"\x89PNG")


def test_it_moves_two_things_in_a_dataset_in_percent(fit):
    def table(place, yaw, goal):
        return Table(*laid(place, yaw, goal), Thing(GREEN, 440 - place.real + 1j * (place.imag + 70), -yaw))

    tables, scale = [table(*layout) for layout in LAYOUTS[:4]], degrees_per_unit("percent")
    moves = [
        [(red, blue), (green, Thing(BLUE, 160 - 70j))] for red, blue, green in (t.things for t in tables)
    ]
    shown = [(s / scale, a / scale, scenes) for s, a, scenes in map(demonstrate, tables, moves)]
    in_percent = kinds.policy_of(fit(*recorded(shown), "percent"))

    def in_degrees(observation):
        return (
            in_percent(type(observation)(observation.state / scale, observation.images, "", observation.time))
            * scale
        )

    in_degrees.reset = in_percent.reset
    _, reasons = (new := table(245 - 60j, 20, 200 + 90j)).run(in_degrees, 40)
    red, blue, green = new.things
    assert abs(red.place - blue.place) < 10 and abs(green.place - (160 - 70j)) < 10
    # Both now lie near to where they may start, but neither has been moved since.
    assert new.closings == 2 and reasons == ["the task is done. Lay it out again for another run"]


def test_it_learns_an_unseen_bin_and_leaves_out_a_grasp_of_another_thing(fit, tmp_path):
    drops = [200 + 120j + offset for offset in (35, -35, 35j, -35j, 0)]
    moves = [
        (Thing(RED, *layout[:2]), Thing(BLUE, drop)) for layout, drop in zip(LAYOUTS, drops, strict=True)
    ]
    shown = [demonstrate(Table(move[0]), [move]) for move in moves]
    other = Thing(GREEN, 200 - 100j)
    shown.append(demonstrate(Table(Thing(RED, 250), other), [(other, Thing(BLUE, 200 + 120j))]))
    policy = kinds.policy_of(fitted := fit(*recorded(shown)))
    text = "\n".join(policy.report(*recorded(shown), tmp_path / "brick"))
    assert "Do not move it" in text and "no camera sees the object where the hand grasps" in text
    assert kinds.episodes_used(fitted, recorded(shown)[0]) == {0, 1, 2, 3, 4}
    Table(brick := laid()[0]).run(policy)
    assert abs(brick.place - (200 + 120j)) < 15


def test_datasets_that_it_cannot_learn_are_refused_with_advice(fit, shown):
    with pytest.raises(InputError, match=r"needs 3 demonstrations .* have 2"):
        fit(*recorded(shown[:2]))
    with pytest.raises(InputError, match="never closes on something"):
        fit(*recorded([(*(rows * [1, 1, 1, 1, 1, 0] for rows in each[:2]), each[2]) for each in shown]))
    with pytest.raises(InputError, match=r"Cannot learn the object.*plain view"):
        fit(*recorded([(*each[:2], [[Thing(RED, 200)]] * len(each[2])) for each in shown[:4]]))


def test_a_backbone_that_is_no_resnet_is_refused(shown, tmp_path):
    (tmp_path / "model.safetensors").write_bytes(b"not weights")
    with pytest.raises(InputError, match=r"Cannot use .* as a backbone"):
        episodes, footage = recorded(shown)
        kinds.fit(episodes, "degrees", 30, kinds.recipe_for("keypoints", 30, backbone=str(tmp_path)), footage)


def test_a_damaged_or_newer_model_is_refused(fitted, tmp_path):
    for change, message in (
        ({"arrays": {}}, "is damaged"),
        ({"metadata": fitted.metadata.replace('"version":1', '"version":2')}, "newer so101d"),
    ):
        write_fitted(tmp_path / "policy", replace(fitted, **change))
        with pytest.raises(InputError, match=message):
            kinds.load_fitted(tmp_path / "policy")


def test_a_file_of_the_first_version_still_does_its_task(tmp_path):
    stored = Path(__file__).parents[1] / "data/v1/keypoints.gz"
    (path := tmp_path / "policy").write_bytes(gzip.decompress(stored.read_bytes()))
    brick, goal = laid()
    Table(brick, goal).run(kinds.load_fitted(path))
    assert abs(brick.place - goal.place) < 8

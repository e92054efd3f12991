import json
import math
from pathlib import Path

import pytest
from mcap.reader import make_reader
from msgspec.structs import replace

from so101d.core.protection import Watch
from so101d.core.readings import Reading
from so101d.core.rules import Rules
from so101d.core.state import Command, State, Verb
from so101d.ticklog import records as stored
from so101d.ticklog.reader import Log, ReplayCheck
from tests.ticklog.logged import DRIVE, Story, records, replayed

VERSION_1 = Path(__file__).parent / "data" / "v1.mcap"


def slots(path):
    return [tick.slot for tick in records(path)]


def size(folder):
    return sum(file.stat().st_size for file in folder.rglob("*.mcap"))


@pytest.mark.parametrize("private", [State, Watch, Reading, Rules, Command])
def test_the_log_has_a_field_for_all_that_step_knows(private):
    # These only route a command, and `step` does not read them.
    assert set(private.__struct_fields__) - {"feed", "id", "seen_slot"} <= set(
        getattr(stored, private.__name__).__struct_fields__
    )


def test_replay_gives_the_same_goals_through_bad_targets_a_fault_and_parking(tmp_path):
    with Story(tmp_path) as story:
        story.tick(DRIVE)
        story.go_on(60)
        for target in [(math.nan,) * 6, (math.inf, 0, 0, 0, 0, 0), (1.0, 2.0), (1e300,) * 6]:
            story.tick(target=target)
        story.brown_out()
        story.tick(DRIVE)
        story.go_on(40)
        story.tick(Command(Verb.PARK))
        story.go_on(60)
    ticks, replay = records(tmp_path), replayed(tmp_path)
    assert {tick.mode for tick in ticks} == {"engaging", "active", "fault", "parking", "idle"}
    assert (replay.same, replay.different, replay.skipped) == (story.slot - 1, 0, 1)


def test_replay_notices_a_goal_that_step_would_not_give(tmp_path):
    with Story(tmp_path) as story:
        story.tick(DRIVE)
        story.go_on(20)
    replay = ReplayCheck()
    for record in records(tmp_path, stored.Record):
        if isinstance(record, stored.Tick) and record.slot == 10:
            first, *others = record.joints
            record = replace(record, joints=(replace(first, goal=first.goal + 1), *others))
        replay.add(record)
    assert (replay.different, replay.first_different) == (1, 10)


def test_replay_takes_up_again_after_each_kind_of_gap(tmp_path):
    with Story(tmp_path) as story:
        story.tick(DRIVE)
        story.go_on(10)
        story.go_on(5, logged=False)
        story.go_on(10)
        story.go_on(5, logged=False)
        story.dropped = 5
        story.go_on(10)
        # Slots that control skips are no gap: `step` was not called in them.
        story.slot += 3
        story.go_on(10)
        story.replace_control()
        story.go_on(10)
    assert [tick.slot for tick in records(tmp_path) if tick.after_gap] == [1, 17, 32, 55]
    replay = replayed(tmp_path)
    assert (replay.same, replay.different) == (47, 0)


@pytest.mark.slow
def test_it_rotates_within_its_size_and_each_file_replays_alone(tmp_path):
    (tmp_path / "ticks-of-mine.mcap").write_bytes(b"")
    with Story(tmp_path, max_bytes=300_000) as story:
        story.tick(DRIVE)
        for _ in range(30):
            story.go_on(100)
            assert size(tmp_path) <= 300_000 * 3 / 4
    (tmp_path / "ticks-of-mine.mcap").unlink()
    kept = slots(tmp_path)
    assert kept[0] > 1
    assert kept == list(range(kept[0], story.slot + 1))
    for file in tmp_path.glob("*.mcap"):
        assert replayed(file).same == len(slots(file))


@pytest.mark.slow
def test_the_seconds_around_a_fault_outlast_rotation_and_any_number_of_overruns(tmp_path):
    with Story(tmp_path, max_bytes=8 * 10**6) as story:
        story.tick(DRIVE)
        story.go_on(400)
        story.brown_out()
        story.go_on(200)
    (fault,) = (tmp_path / "incidents").iterdir()
    ticks = records(fault)
    first = next(index for index, tick in enumerate(ticks) if tick.mode == "fault")
    assert fault.name.startswith("fault-")
    assert (first, len(ticks) - first) == pytest.approx((300, 150), abs=1)
    assert replayed(fault).same == len(ticks)

    with Story(tmp_path, max_bytes=600_000) as story:
        story.tick(DRIVE)
        story.go_on(4000, wake=0.05)
    assert fault.exists()
    assert not list(tmp_path.glob("ticks-00000001-*"))
    assert size(tmp_path) <= 600_000


def test_a_burst_of_overruns_is_kept_and_scattered_ones_are_not(tmp_path):
    with Story(tmp_path) as story:
        for _ in range(4):
            story.tick(wake=0.05)
            story.go_on(70)
        assert not (tmp_path / "incidents").exists()
        story.go_on(3, wake=0.05)
    (burst,) = (tmp_path / "incidents").iterdir()
    assert burst.name.startswith("overruns-")
    assert slots(burst) == slots(tmp_path)


def test_a_file_cut_anywhere_gives_its_first_ticks(tmp_path):
    whole, cut, counts = VERSION_1.read_bytes(), tmp_path / "cut.mcap", set()
    for length in range(0, len(whole), 211):
        cut.write_bytes(whole[:length])
        log = Log(cut)
        found = [record.slot for _, record in log if isinstance(record, stored.Tick)]
        assert found == list(range(1, len(found) + 1))
        assert len(log.notes) == 1
        counts.add(len(found))
    assert counts == {0, 30, 60}


def test_version_1_opens_and_replays():
    ticks, (run,), replay = records(VERSION_1), records(VERSION_1, stored.Run), replayed(VERSION_1)
    assert (run.command, run.rules.rate_hz, len(ticks)) == ("serve", 30, 60)
    assert [(tick.slot, tick.stages_ms.read) for tick in ticks if tick.overrun_ms] == [(41, 40)]
    assert ticks[-1].fault.condition == "rebooted"
    assert (replay.same, replay.different) == (59, 0)


def test_version_2_opens_and_replays():
    path = VERSION_1.with_name("v2.mcap")
    ticks, (run,), replay = records(path), records(path, stored.Run), replayed(path)
    assert [rules.arm for rules in run.arms] == ["left", "right"]
    assert len(ticks[-1].joints) == 12 and ticks[-1].findings[0].arm == "right"
    assert (replay.same, replay.different) == (109, 0)


def test_another_mcap_reader_finds_every_field_of_a_tick_in_its_schema(tmp_path):
    def check(value, schema):
        kinds = {"object": dict, "array": list, "string": str, "boolean": bool, "integer": int}
        assert isinstance(value, kinds.get(schema["type"], int | float))
        for key in value if isinstance(value, dict) else ():
            check(value[key], schema["properties"][key])
        for item in value if isinstance(value, list) else ():
            check(item, schema["items"])

    with Story(tmp_path) as story:
        story.tick(DRIVE)
        story.brown_out()
    with next(tmp_path.glob("*.mcap")).open("rb") as stream:
        messages = list(make_reader(stream, validate_crcs=True).iter_messages("/tick"))
    assert len(messages) == 6
    for schema, _, message in messages:
        check(json.loads(message.data), json.loads(schema.data))


def test_an_incident_that_cannot_be_written_does_not_cost_the_ticks_after_it(tmp_path):
    (tmp_path / "incidents").touch()
    with Story(tmp_path) as story:
        story.go_on(30)
        story.replace_control()
        with pytest.raises(FileExistsError):
            story.tick()
        story.writer.abandon()
        story.go_on(5)
    assert [(tick.slot, tick.dropped) for tick in records(tmp_path)][30:32] == [(32, 1), (33, 0)]

"""Our packets against a real arm's, and one test for each trap in the SDK."""

import os
import select
import sys
import time
from types import SimpleNamespace

import pytest
import scservo_sdk

from so101d.core.errors import Error
from so101d.core.readings import Status
from so101d.servos import exchange
from so101d.servos import registers as reg
from so101d.servos.bus import Bus
from so101d.servos.exchange import find_replies, transact
from so101d.servos.poller import Poller
from so101d.servos.port import PortError
from so101d.sim.chain import frame
from tests.rig import wait_until

IDS = [1, 2, 3, 4, 5, 6]
# Patience with a busy machine. A read that is answered returns at once.
LONG = 2.0


def positions(bus, budget=LONG):
    blocks = bus.read_blocks(IDS, reg.POSITION.address, 2, budget)
    return {servo: reg.POSITION.decode(data, reg.POSITION.address) for servo, data in blocks.items()}


def poll(poller, budget=LONG):
    request = poller.request()
    transact([request], budget)
    return poller.readings(request)


@pytest.fixture
def unhurried(monkeypatch):
    """A scripted peer answers once, so a slow machine must not make us ask twice."""
    monkeypatch.setattr(exchange, "_ADAPTER_SECONDS", LONG)


@pytest.fixture
def clock(monkeypatch):
    """A virtual clock under `transact`, which counts its waits."""
    clock = SimpleNamespace(now=0.0, waits=0)

    def wait(seconds):
        clock.now, clock.waits = clock.now + seconds + 1e-5, clock.waits + 1

    monkeypatch.setattr(exchange, "time", SimpleNamespace(monotonic=lambda: clock.now, sleep=wait))
    monkeypatch.setattr(exchange, "select", SimpleNamespace(select=lambda *arguments: wait(arguments[3])))
    return clock


def test_our_packets_are_those_of_a_real_arm(shared, peer, scripted_bus, unhurried):
    sent, replies = [], []
    for line in (shared / "bus/packets.txt").read_text().splitlines():
        if line.startswith("TX"):
            sent.append(bytes.fromhex(line[2:]))
            replies.append([])
        else:
            replies[-1].append(bytes.fromhex(line[2:]))
    # The recording opens with a ping, which the bus has no use for.
    del sent[0], replies[0]
    peer.answer(*replies)
    assert scripted_bus.read(1, reg.MODEL, LONG) == 777
    pose = positions(scripted_bus)
    assert list(pose.values()) == [1885, 2323, 2107, 2740, 3008, 2041]
    scripted_bus.sync_write(reg.GOAL_POSITION, pose)
    peer.thread.join()
    assert peer.heard == sent


def test_a_silent_bus_costs_the_budget_and_is_slept_through(scripted_bus, clock):
    assert positions(scripted_bus, budget=0.008) == {}
    assert clock.now == pytest.approx(0.008, abs=0.0001)
    assert clock.waits < 10
    assert scripted_bus.tally.lost[4] > 1


def test_the_wall_clock_plays_no_part(bus, monkeypatch):
    monkeypatch.setattr(scservo_sdk.port_handler, "time", None)
    monkeypatch.setattr(exchange, "time", SimpleNamespace(monotonic=time.monotonic, sleep=time.sleep))
    assert sorted(positions(bus)) == IDS


def test_a_reply_that_came_during_a_stall_of_the_host_counts(peer, scripted_bus, clock):
    def send(_):
        os.write(peer.end, frame(1, 0, b"\x01\x02"))
        select.select([scripted_bus.port], [], [], LONG)

    request = exchange.Exchange(scripted_bus.port, send, [1], 2, scripted_bus.tally)
    exchange.time.sleep = lambda _: setattr(clock, "now", 0.1)
    transact([request], 0.008)
    assert request.replies == {1: b"\x01\x02"}


def test_an_exception_in_mid_packet_does_not_jam_the_port(bench, bus, monkeypatch):
    bench.follower["gripper"][reg.TORQUE_ENABLE] = 1
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(bus.port, "writePort", lambda _: 1 / 0)
        bus.sync_write(reg.TORQUE_ENABLE, {6: 0})
    bus.sync_write(reg.TORQUE_ENABLE, {6: 0})
    wait_until(lambda: not any(bench.follower.torque()))


@pytest.mark.parametrize("use", [positions, lambda bus: bus.sync_write(reg.GOAL_POSITION, {1: 5})])
def test_a_vanished_port_raises_one_kind_of_error(bench, bus, use):
    bench.rig.follower.unplug()
    with pytest.raises(PortError, match="has disappeared"):
        wait_until(lambda: use(bus) and None)


def test_a_missing_port_is_named(tmp_path):
    with pytest.raises(PortError, match="no such port"):
        Bus(str(tmp_path / "ttyACM9"))


def test_what_came_before_a_request_is_not_its_answer(peer, scripted_bus, unhurried):
    os.write(peer.end, frame(1, 0, b"\x11\x01"))
    select.select([scripted_bus.port], [], [], LONG)
    peer.answer([frame(1, 0, b"\x22\x02")])
    assert scripted_bus.read(1, reg.POSITION, LONG) == 0x222


def test_a_reply_that_comes_a_tick_late_is_not_taken_as_current(peer, scripted_bus, unhurried):
    def block(position, length):
        return frame(1, 0, (bytes(16) + reg.POSITION.encode(position)).ljust(length, b"\0"))

    poller = Poller(scripted_bus, [1])
    assert poll(poller, 0.005) == (None,)
    length = os.read(peer.end, 100)[6]
    peer.answer([block(1111, length)])
    assert poll(poller, 0.1) == (None,)
    peer.answer([block(1111, length + 1), block(2222, length + 2)])
    assert poll(poller)[0].position == 2222


@pytest.mark.parametrize(("register", "data"), [(reg.VOLTAGE, b"\x78"), (reg.POSITION, b"\x78\x00")])
def test_a_leftover_acknowledgement_is_no_data(peer, scripted_bus, unhurried, register, data):
    peer.answer([frame(1, 0), frame(1, 0, data)])
    assert scripted_bus.read(1, register, LONG) == 0x78


def test_an_echoing_adapter_is_not_heard_as_a_servo(bench, bus):
    bench.follower.chain.faults.echo = True
    assert bus.read(1, reg.POSITION, LONG) == bench.follower.positions()[0]
    assert bus.read(9, reg.MODEL) is None


def test_the_late_echo_of_an_earlier_try_is_no_reply(peer, scripted_bus, unhurried):
    echo = frame(1, 2, bytes([reg.POSITION.address, 2]))
    peer.answer([echo + echo, frame(1, 0, b"\x22\x02")])
    assert scripted_bus.read(1, reg.POSITION, LONG) == 0x222
    peer.answer([echo + echo])
    assert scripted_bus.read(1, reg.POSITION, 0.2) is None


def test_error_bits_come_with_valid_data(bench, bus):
    bench.follower["gripper"].forced_status = Status.OVERLOAD
    assert [reading.status for reading in poll(Poller(bus, IDS))] == [0, 0, 0, 0, 0, 0x20]
    assert bus.read(6, reg.MODEL, LONG) == 777


def test_a_silent_servo_is_stale_and_the_later_ones_are_fresh(bench, bus):
    poller = Poller(bus, IDS)
    poll(poller)
    bench.follower["elbow_flex"].powered = False
    bench.follower["wrist_roll"].place(1234)
    readings = poll(poller, 0.3)
    assert [reading is None for reading in readings] == [False, False, True, False, False, False]
    assert readings[4].position == 1234
    assert bus.tally.lost.most_common(1)[0][0] == 3


def test_a_lost_reply_is_asked_for_again_and_counted(bench, bus):
    bench.follower.chain.faults.lose_next[4] = 1
    assert sorted(positions(bus)) == IDS
    assert bus.tally.lost[4] >= 1


def test_damaged_replies_are_skipped_and_the_good_ones_kept():
    good = [frame(servo, 0, b"\xff\xff") for servo in (1, 2, 3)]
    for at in range(len(good[1])):
        for bit in range(8):
            flipped = bytearray(good[1])
            flipped[at] ^= 1 << bit
            assert find_replies(good[0] + flipped + good[2], 2) == {1: b"\xff\xff", 3: b"\xff\xff"}
        assert list(find_replies(b"\xff\x00\xff" + good[0] + good[1][:at] + good[2], 2)) == [1, 3]


def test_a_corrupt_reply_is_counted_as_such(peer, scripted_bus, unhurried):
    peer.answer([frame(1, 0, b"\x01\x02")[:-1] + b"\0", frame(2, 0, b"\x03\x04")])
    assert scripted_bus.read_blocks([1, 2], 56, 2, 0.5) == {2: b"\x03\x04"}
    assert (scripted_bus.tally.corrupt, scripted_bus.tally.lost) == ({1: 1}, {})


def test_signed_values_are_sign_and_magnitude():
    assert reg.GOAL_POSITION.encode(-5) == b"\x05\x80"
    assert reg.HOMING_OFFSET.encode(-100) == (2148).to_bytes(2, "little")
    assert reg.LOAD.decode((1024 + 300).to_bytes(2, "little"), 60) == -300
    for register, value in [(reg.HOMING_OFFSET, 2048), (reg.MIN_POSITION, -1), (reg.P_GAIN, 256)]:
        with pytest.raises(ValueError, match="does not fit"):
            register.encode(value)


def test_a_failed_read_is_not_zero_and_a_failed_write_is_no_success(bus):
    assert bus.read(9, reg.POSITION) is None
    with pytest.raises(Error, match="does not answer"):
        bus.write(9, reg.P_GAIN, 16)


def test_each_sync_write_carries_its_own_values(bench, bus):
    for goal in (2000, 2100):
        bus.sync_write(reg.GOAL_POSITION, {1: goal})
    wait_until(lambda: bench.follower.goals() == [{1: 2000}, {1: 2100}])


def test_another_handlers_byte_order_does_not_flip_ours(bench, bus):
    scservo_sdk.PacketHandler(1)
    bus.sync_write(reg.GOAL_POSITION, {1: 0x0801})
    assert wait_until(bench.follower.goals) == [{1: 0x0801}]
    assert bus.read(1, reg.MODEL, LONG) == 777


def test_the_port_is_exclusive(peer, scripted_bus):
    with pytest.raises(PortError, match="another program has it"):
        Bus(peer.path)


def test_a_port_that_takes_nothing_does_not_block_a_write(scripted_bus):
    with pytest.raises(PortError, match="stopped responding"):
        for _ in range(100_000):
            scripted_bus.sync_write(reg.GOAL_POSITION, dict.fromkeys(IDS, 2047))


def test_the_baud_rate_that_the_sdk_refuses_works(bench):
    bench.follower["shoulder_pan"][reg.BAUD_RATE] = 5
    with Bus(str(bench.rig.follower.port), 76_800) as bus:
        assert bus.read(1, reg.MODEL, LONG) == 777


def test_a_clashing_package_is_named(peer, monkeypatch):
    monkeypatch.setitem(sys.modules, "scservo_sdk", SimpleNamespace())
    with pytest.raises(Error, match="pip uninstall ftservo-python-sdk"):
        Bus(peer.path)

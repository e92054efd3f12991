"""Reads through a slow adapter, against the emulated chain on a virtual clock."""

import heapq
import random
from types import SimpleNamespace

import pytest

from so101d.control import arm as arm_module
from so101d.control.arm import Arm
from so101d.core.launch import ArmConfig, Config
from so101d.core.schedule import Grid
from so101d.core.settings import ArmSettings, FollowerSettings, Settings
from so101d.servos import bus as bus_module
from so101d.servos import exchange, servo_setup
from so101d.servos import registers as reg
from so101d.servos.bus import PATIENT_SECONDS, Bus
from so101d.servos.port import Latency, Port
from so101d.sim import arms
from so101d.sim.chain import Chain, Instruction

GRID = Grid(0, 1 / 30)
SETTINGS = Settings(FollowerSettings("follower", "file"), ArmSettings("leader", "file"))
CONFIG = Config(SETTINGS, (ArmConfig("", arms.FOLLOWER, arms.LEADER),))


@pytest.fixture
def desk(monkeypatch):
    """The two chains by their port's name, and the time."""
    desk = SimpleNamespace(
        now=0.0,
        follower=Chain(arms.assemble(arms.FOLLOWER, "follower")),
        leader=Chain(arms.assemble(arms.LEADER, "leader")),
    )

    class VirtualPort(Port):
        def __init__(self, path, baud):
            self.path, self.byte_seconds, self.latency, self.coming = path, 10 / baud, Latency(), []

        def take(self):
            data = b""
            while self.coming and self.coming[0][0] <= desk.now:
                data += heapq.heappop(self.coming)[1]
            return data

        def clearPort(self):  # noqa: N802
            data = self.take()
            if self.latency.unanswered:
                self.latency.discarded(data)

        def writePort(self, packet):  # noqa: N802
            self.last_sent = bytes(packet)
            for reply in getattr(desk, self.path).receive(self.last_sent, desk.now):
                heapq.heappush(self.coming, reply)
            return len(packet)

    def sleep(seconds):
        desk.now += seconds + 1e-6

    def select(ports, _, __, seconds):
        due = [port.coming[0][0] - desk.now for port in ports if port.coming]
        sleep(max(min([seconds, *due]), 0))
        return [[port for port in ports if port.coming and port.coming[0][0] <= desk.now]]

    for module in (exchange, bus_module, servo_setup, arm_module):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: desk.now, sleep=sleep))
    for module in (exchange, bus_module):
        monkeypatch.setattr(module, "select", SimpleNamespace(select=select))
    monkeypatch.setattr(bus_module, "Port", VirtualPort)
    return desk


def connect(role):
    arm = Arm(role, CONFIG)
    assert arm.identify(PATIENT_SECONDS), arm.trouble
    arm.configure()
    assert arm.connected, arm.trouble
    return arm


def tick(desk, *each):
    """Whether every servo was read, and how long that took."""
    started = desk.now = GRID.start(GRID.slot_at(desk.now + 1e-9) + 1)
    requests = [arm.request() for arm in each]
    exchange.transact(list(filter(None, requests)), GRID.read_budget, GRID.read_limit)
    readings = [arm.readings(done) for arm, done in zip(each, requests, strict=True)]
    return all(map(all, readings)), desk.now - started


@pytest.mark.parametrize("delay", [0.003, 0.0065, 0.016, 0.019])
def test_both_arms_are_configured_and_read_in_every_tick(desk, delay):
    desk.follower.faults.delay_seconds = desk.leader.faults.delay_seconds = delay
    desk.leader.servos[2][reg.RETURN_DELAY] = 250
    both = connect("follower"), connect("leader")
    assert all(tick(desk, *both)[0] for _ in range(30))
    assert [servo[reg.P_GAIN] for servo in desk.follower.servos] == [16] * 6
    assert desk.leader.servos[2][reg.RETURN_DELAY] == 0
    both[0].take_failures()
    tick(desk, *both)
    assert both[0].take_failures() == ((), ())


def test_a_delay_that_begins_midway_costs_one_reading(desk):
    arm = connect("follower")
    desk.follower.faults.delay_seconds = 0.016
    assert [tick(desk, arm)[0] for _ in range(20)] == [False] + [True] * 19


def test_a_delay_that_varies_costs_few(desk):
    arm, chance, fresh = connect("follower"), random.Random(0), []
    for _ in range(300):
        desk.follower.faults.delay_seconds = chance.uniform(0.001, 0.016)
        fresh.append(tick(desk, arm)[0])
    assert fresh.count(False) < 10


def test_replies_to_retries_do_not_pass_for_the_next_read(desk):
    desk.follower.faults.delay_seconds = 0.016
    bus = Bus("follower")
    assert [bus.read(3, each) for each in (reg.ID, reg.P_GAIN, reg.MAX_VOLTAGE)] == [3, 32, 140]


@pytest.mark.parametrize(("lose", "cut"), [(0.05, None), (0.3, None), (0, 0), (0, 3)])
def test_losses_on_a_quick_adapter_cost_no_more_than_the_budget(desk, lose, cut):
    arm = connect("follower")
    desk.follower.faults.lose, desk.follower.faults.cut_after = lose, cut
    assert max(tick(desk, arm)[1] for _ in range(200)) < GRID.read_budget + 1e-4


@pytest.mark.parametrize("delay", [0.025, 0.04])
def test_an_adapter_that_is_too_slow_is_named_and_the_supply_is_not(desk, delay):
    desk.follower.faults.delay_seconds = delay
    arm = connect("follower")
    for _ in range(20):
        tick(desk, arm)
    assert "adapter is too slow for 30 Hz" in arm.trouble


@pytest.mark.parametrize(("delay", "lose"), [(0, 0), (0.016, 0), (0, 0.1)])
def test_a_replugged_leader_is_configured_without_any_waiting(desk, delay, lose):
    desk.leader.faults.delay_seconds, desk.leader.faults.lose = delay, lose
    left = {reg.PHASE: 0x1C, reg.RETURN_DELAY: 250, reg.RESPONSE_LEVEL: 0, reg.TORQUE_ENABLE: 1}
    for servo in desk.leader.servos:
        servo[reg.GOAL_POSITION] = round(servo.position)
        for register, value in left.items():
            servo[register] = value
    arm = Arm("leader", CONFIG)
    while not arm.connected and desk.now < 5:
        before = desk.now = desk.now + GRID.period
        arm.seek()
        assert desk.now == before
    assert arm.connected
    for servo in desk.leader.servos:
        assert (servo[reg.TORQUE_ENABLE], servo[reg.LOCK]) == (0, 1)
        servo.reboot()
        assert [servo[register] for register in left] == [0x0C, 0, 1, 0]


def test_after_a_phase_write_only_limp_servos_are_told_to_forget_their_turns(desk):
    requests, (pan, lift) = [], desk.follower.servos[:2]
    desk.follower.on_request = requests.append
    pan[reg.PHASE] = lift[reg.PHASE] = 0x1C
    pan.hide_turns(1)
    lift.write(reg.GOAL_POSITION.address, reg.GOAL_POSITION.encode(round(lift.position)))
    connect("follower")
    assert [each.servo for each in requests if each.instruction == Instruction.RESET_TURNS] == [1]
    assert (pan.hidden_turns, lift[reg.TORQUE_ENABLE]) == (0, 1)


def test_configuring_does_not_set_off_a_live_servo_with_a_hidden_turn(desk):
    desk.follower.faults.delay_seconds = 0.016
    pan = desk.follower.servos[0]
    pan.write(reg.GOAL_POSITION.address, reg.GOAL_POSITION.encode(round(pan.position)))
    pan.hide_turns(1)
    pan[reg.GOAL_POSITION], start = round(pan.position) + 4096, pan.motor.shaft
    connect("follower")
    assert (pan.motor.shaft, pan[reg.TORQUE_ENABLE]) == (pytest.approx(start, abs=5), 1)

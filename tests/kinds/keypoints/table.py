"""A painted table with flat things on it, and an arm that goes where it is told. It has no physics."""

import cmath
import math
from dataclasses import dataclass

import cv2
import numpy as np
from safetensors.numpy import save_file

from so101d import Decline, Observation
from so101d.core.kinematics import PAN_AXIS, end_effector, joints_for
from so101d.datasets.reader import Episode
from so101d.kinds.base import Footage

REST = np.array([0.0, -90, 80, 70, 0, 2])
SIZE = (320, 240)
RED, BLUE, GREEN, YELLOW = (220, 30, 30), (40, 60, 220), (30, 180, 60), (230, 220, 30)
# The gripper's percent around a brick, and the way from the fixed jaw to the brick's middle.
HELD, BESIDE = 12, 15
_GRAIN = cv2.resize(np.random.default_rng(0).normal(140, 6, (90, 120)), SIZE)[..., None] * (1.1, 1, 0.8)


@dataclass
class Thing:
    colour: tuple[int, int, int]
    place: complex
    yaw: float = 0
    half: complex = 10 + 18j
    height: float = 0


def _pixels(points):
    """A camera in front of the arm, which looks down at a slant."""
    turn = cv2.Rodrigues(np.array([2.0, 2.0, -0.45]))[0]
    own = (np.asarray(points) - (430, 20, 520)) @ turn.T
    return own[:, :2] / own[:, 2:] * 330 + np.divide(SIZE, 2)


def picture(things):
    canvas = _GRAIN.astype(np.uint8)
    for thing in sorted(things, key=lambda thing: -abs(thing.half)):
        corners = np.array([thing.half, thing.half.conjugate(), -thing.half, -thing.half.conjugate()])
        corners = thing.place + corners * cmath.rect(1, math.radians(thing.yaw))
        pixels = _pixels([(each.real, each.imag, thing.height) for each in corners])
        cv2.fillConvexPoly(canvas, (16 * pixels).astype(np.int32), thing.colour, cv2.LINE_AA, 4)
    return canvas


class Table:
    """The next `slips` grasps catch nothing."""

    def __init__(self, *things, slips=0):
        self.things, self.slips, self.state, self._held = list(things), slips, REST.copy(), None
        self.closings = 0

    def step(self, action):
        x, y, z, _, roll, _ = end_effector(action)
        heading = roll - action[0]
        middle = complex(x, y) + cmath.rect(BESIDE, math.radians(heading))
        if action[5] > HELD:
            if self._held:
                self._held.height = 0
            self._held = None
        elif self.state[5] > HELD and z < 15:
            self.closings += 1
            for thing in self.things if self.closings > self.slips else ():
                if abs(thing.half) < 25 and abs(thing.place - middle) < 7:
                    self._held = thing if abs((thing.yaw - heading + 90) % 180 - 90) < 12 else None
        self.state = np.array([*action[:5], max(action[5], HELD if self._held else 0)])
        if self._held:
            self._held.place, self._held.yaw, self._held.height = middle, heading, z - 5

    def run(self, policy, seconds=25, delay=5, each_tick=lambda tick: None, look=picture):
        """Each answer takes `delay` ticks. Gives the actions, and the reason of each decline."""
        policy.reset(np.random.default_rng(0))
        rows, actions, reasons = [], [], []
        for tick in range(0, round(30 * seconds), delay):
            each_tick(tick)
            try:
                answer = policy(Observation(self.state, {"front": look(self.things)}, time=tick / 30))
            except Decline as reason:
                answer = []
                reasons.append(str(reason))
            for at in range(delay):
                actions.append(rows[at] if at < len(rows) else actions[-1] if actions else REST)
                self.step(actions[-1])
            rows = answer[delay:]
            if reasons and "done" in reasons[-1]:
                break
        return np.array(actions), reasons


def _pose(middle, heading, z, gripper):
    tip = middle - cmath.rect(BESIDE, math.radians(heading))
    roll = heading - math.degrees(cmath.phase(tip - PAN_AXIS))
    return joints_for((tip.real, tip.imag, z, 80, roll, gripper), REST)


def demonstrate(table, moves, miss=False):
    """Puts each thing on its goal, with pauses. Gives states, actions and the things in each row."""
    steps = [REST, REST]
    for thing, goal in moves:
        for aim in [thing.place + 25j] * miss + [thing.place]:
            grasp = ((60, 40), (60, 40), (5, 40), (5, 2), (5, 2), (60, 2))
            steps += [_pose(aim, thing.yaw, *each) for each in grasp]
        heading = math.degrees(cmath.phase(goal.place))
        steps += [_pose(goal.place, heading, *each) for each in ((60, 2), (8, 2), (8, 40), (60, 40))]
    steps = np.array([*steps, REST, REST])
    times = np.arange(0, len(steps) - 1, 1 / 15)
    actions = np.column_stack([np.interp(times, np.arange(len(steps)), column) for column in steps.T])
    states, scenes = [], []
    for action in actions:
        states.append(table.state)
        scenes.append([Thing(**vars(each)) for each in table.things])
        table.step(action)
    return np.float32(states), np.float32(actions), scenes


def recorded(demonstrations):
    episodes = [Episode(at, states, actions) for at, (states, actions, _) in enumerate(demonstrations)]
    return episodes, Footage(
        {"front": SIZE}, lambda episode, _, rows: (picture(demonstrations[episode][2][row]) for row in rows)
    )


def save_backbone(folder):
    """A ResNet of four channels, with random weights."""
    rng, tensors = np.random.default_rng(0), {}
    shapes = {"conv1": (3, 7), "layer2.0.downsample.0": (4, 1)}
    shapes |= {f"layer{stage}.0.conv{number}": (4, 3) for stage in (1, 2) for number in (1, 2)}
    for name, (inputs, size) in shapes.items():
        tensors[f"{name}.weight"] = rng.normal(0, 0.3 / size, (4, inputs, size, size))
        norm = name.replace("conv", "bn").replace("downsample.0", "downsample.1")
        for part, value in {"weight": 1, "bias": 0.5, "running_mean": 0, "running_var": 1}.items():
            tensors[f"{norm}.{part}"] = np.full(4, value)
    save_file({name: each.astype(np.float32) for name, each in tensors.items()}, folder / "model.safetensors")
    return str(folder)

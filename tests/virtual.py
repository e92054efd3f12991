"""`step` and the emulated servos on a virtual clock, without ports or processes."""

import msgspec

from so101d.core.joints import JOINTS
from so101d.core.launch import ArmConfig, Config
from so101d.core.modes import step
from so101d.core.rules import make_rules
from so101d.core.settings import FollowerSettings, Settings
from so101d.core.state import Command, Inputs, Mode, Source, State, Verb
from so101d.servos import registers as reg
from so101d.sim import arms
from so101d.sim.chain import Chain
from so101d.sim.script import REST
from so101d.sim.wire import DirectArm

_FOLLOWER = {"port": "port", "calibration": "file"}
RAISED = (10, -20, 15, 30, 40, 50)


def rules_for(calibration=arms.FOLLOWER, rest=None, **settings):
    return make_rules(Settings(FollowerSettings("port", "file"), **settings), calibration, rest)


def config_for(workspace, bases=(), rest=REST, **keys):
    """With two `bases`, a pair."""
    names = ("left", "right") if bases else ("",)
    stations = {name: {"follower": _FOLLOWER, "base": base} for name, base in zip(names, bases, strict=False)}
    keys |= {"arms": stations} if bases else {"follower": _FOLLOWER}
    settings = msgspec.convert({"workspace": workspace, **keys}, Settings)
    pose = rest and tuple(round(count) for count in arms.FOLLOWER.to_counts(rest, "degrees"))
    return Config(settings, tuple(ArmConfig(name, arms.FOLLOWER, None, pose) for name in names))


class VirtualArm(DirectArm):
    def __init__(self, calibration=arms.FOLLOWER, build=arms.TWELVE_VOLT, chain=None, **options):
        super().__init__(chain or Chain(arms.assemble(calibration, "follower", build), build=build))
        self.rules = rules_for(calibration, **options)
        self.state, self.outputs = State(), []
        self.connected, self.target, self.findings = True, None, ()

    def __getitem__(self, joint):
        return self.servos[JOINTS.index(joint)]

    @property
    def mode(self):
        return self.state.mode

    @property
    def conditions(self):
        return {finding.condition for finding in self.state.findings}

    def counts_of(self, degrees):
        return self.rules.calibration.to_counts(degrees, "degrees")

    def positions(self):
        return [round(servo.position) for servo in self.servos]

    def torque(self):
        return [servo[reg.TORQUE_ENABLE] for servo in self.servos]

    def tick(self, *commands):
        self.wait(1 / self.rules.rate_hz)
        commands = tuple(Command(each) if isinstance(each, Verb) else each for each in commands)
        inputs = Inputs(self.connected, self.read(), self.target, commands, self.findings, ((40, 140),) * 6)
        self.state, output = step(self.rules, self.state, inputs)
        self.write(output)
        self.outputs.append(output)
        return output

    def run(self, seconds):
        """Gives the goals of those ticks."""
        return [self.tick().goals for _ in range(self.rules.ticks(seconds))]

    def drive_to(self, degrees=RAISED):
        self.target = self.counts_of(degrees)
        self.tick()
        self.tick(Command(Verb.DRIVE, Source.LEADER))
        self.run(3)
        if self.mode == Mode.ENGAGING:
            self.run(1)
        assert self.mode == Mode.ACTIVE
        return self

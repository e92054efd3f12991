"""Whether the brick ended in the box and, if not, how far it got."""

from typing import Literal

from so101d.sim.physics.world import World

Outcome = Literal["success", "never touched", "missed grasp", "dropped", "not released"]

_REST_SECONDS = 0.5
_LIFTED_M = 0.015


class Judge:
    """Success is the brick inside the box and below its rim, still and untouched, for half a second."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._touched = self._lifted = False
        self._unsettled_at = world.data.time
        self.succeeded = False

    def watch(self) -> None:
        world = self._world
        touched = world.touched
        self._touched |= touched
        self._lifted |= touched and world.brick[2] > _LIFTED_M and world.gripped
        if touched or not (world.in_box and world.brick_at_rest):
            self._unsettled_at = world.data.time
        self.succeeded |= world.data.time - self._unsettled_at >= _REST_SECONDS

    @property
    def outcome(self) -> Outcome:
        if self.succeeded:
            return "success"
        if self._lifted:
            return "not released" if self._world.touched else "dropped"
        return "missed grasp" if self._touched else "never touched"

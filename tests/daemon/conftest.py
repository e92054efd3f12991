import pytest

from tests.rig import wait_until

RAISED = (10, -55, 55, 40, 20, 30)


@pytest.fixture
def raised(bench):
    """Starts teleoperation, and waits until the arm is in the air."""

    def start(*arguments, **options):
        bench.lying = bench.follower.positions()
        bench.hold_leader(*RAISED)
        program = bench.start("teleop", *arguments, **options)
        wait_until(lambda: bench.rig.degrees() == pytest.approx(RAISED, abs=0.2))
        program.expect("Mode: active")
        return program

    return start

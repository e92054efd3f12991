"""The policy process. All of a policy's code runs here, where it can cost no tick."""

import logging
import select
import sys
from collections.abc import Callable

from msgspec.structs import replace

from so101d.core.conditions import Condition, Finding
from so101d.core.errors import Error
from so101d.core.launch import PolicyLaunch
from so101d.core.messages import Failed, Finished, Loaded, Note, Ready, Sample, Trial
from so101d.core.policy import Decline, Policy
from so101d.core.requests import PolicyChoice
from so101d.ipc.channel import Channel
from so101d.ipc.child import die_with_parent, read_launch
from so101d.policies.calling import BadAnswerError
from so101d.policies.loading import describe_exception
from so101d.policies.runner import Runner

_MAX_NOTE = 2000


class Done(Exception):  # noqa: N818 (the end of a replay is no error)
    """Raised by a policy of ours that has nothing more to do."""


class _Forwarder(logging.Handler):
    def __init__(self, main: Channel[Trial]) -> None:
        super().__init__()
        self._main = main

    def emit(self, record: logging.LogRecord) -> None:
        self._main.send(Note(record.levelno, record.getMessage()[:_MAX_NOTE], "the policy's log"))


def serve(load: Callable[[PolicyChoice], Policy]) -> None:
    die_with_parent()
    launch = read_launch(PolicyLaunch)
    main: Channel[Trial] = Channel(launch.main, Trial)
    control: Channel[Sample] = Channel(launch.control, Sample)
    sys.stdout = sys.stderr
    logging.getLogger().addHandler(_Forwarder(main))
    logging.getLogger("so101d").setLevel(logging.INFO)
    try:
        runner = Runner(load(launch.choice), launch.choice, launch.config, launch.rings)
        main.receive()
        main.send(Loaded())
        select.select([main], [], [])
        runner.try_out(main.receive()[-1])
    except (Exception, KeyboardInterrupt) as error:
        main.send(_failure(error))
        return
    control.receive()
    main.send(Ready(runner.start, runner.counts_hits))
    while select.select([control], [], []):
        if samples := control.receive():
            for sample in samples:
                runner.remember(sample)
            try:
                control.send(runner.answer())
            except Done:
                control.send(runner.no_answer())
                main.send(Finished())
            except (Exception, KeyboardInterrupt) as error:
                control.send(replace(runner.no_answer(), trouble=_trouble(error)))


def _failure(error: BaseException) -> Failed:
    if isinstance(error, Error) and not isinstance(error, BadAnswerError):
        return Failed(str(error)[:_MAX_NOTE], error.exit_status)
    cause = describe_exception(error)[:_MAX_NOTE]
    return Failed(
        f"The policy failed its trial call: {cause}. Mend the policy, or check the cameras it uses."
    )


def _trouble(error: BaseException) -> Finding:
    if isinstance(error, Decline):
        return Finding(Condition.POLICY_DECLINED, detail=str(error)[:_MAX_NOTE])
    condition = Condition.POLICY_BAD_ANSWER if isinstance(error, BadAnswerError) else Condition.POLICY_RAISED
    return Finding(condition, detail=describe_exception(error)[:_MAX_NOTE])

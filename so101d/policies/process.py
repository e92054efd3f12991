"""The policy process. All of a policy's code runs here, where it can cost no tick."""

import logging
import os
import select
import sys
import time
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from so101d.core.conditions import Condition, Finding
from so101d.core.errors import Error
from so101d.core.launch import PolicyLaunch
from so101d.core.messages import NO_ANSWER, Failed, Fetching, Finished, Loaded, Note, Ready, Sample, TrialCall
from so101d.core.policy import Decline, Policy
from so101d.core.requests import PolicyChoice
from so101d.ipc.channel import Channel
from so101d.policies.answers import BadAnswerError, Done, describe_exception, text_of
from so101d.policies.download import fetch, is_on_hub
from so101d.policies.loader import load_policy
from so101d.policies.runner import Runner

_MAX_NOTE = 2000
_STALE_SECONDS = 0.25


class _Forwarder(logging.Handler):
    def __init__(self, main: Channel[TrialCall]) -> None:
        super().__init__()
        self._main = main

    def emit(self, record: logging.LogRecord) -> None:
        try:
            text = text_of(record.getMessage())
        except Exception as error:
            text = f"{text_of(record.msg)} (this logging call is malformed: {text_of(error)})"
        level = min(record.levelno, logging.CRITICAL)
        # Our own warnings come once each, and must not be held back behind the lines before them.
        is_ours = record.name.startswith("so101d.") and level >= logging.WARNING
        self._main.send(Note(level, text[:_MAX_NOTE], "" if is_ours else "the policy's log"))


class SampleAge:
    """Tells a sample that waited during a slow call, and was the last because the arm stopped asking."""

    def __init__(self, rate_hz: float) -> None:
        self._period = 1 / rate_hz
        # When slot 0 began, as the sample that came most promptly shows it.
        self._origin = float("inf")

    def is_stale(self, slot: int, now: float) -> bool:
        origin = now - slot * self._period
        self._origin = min(self._origin, origin)
        return origin - self._origin > max(_STALE_SECONDS, 2 * self._period)


def serve(launch: PolicyLaunch) -> None:
    main: Channel[TrialCall] = Channel(launch.main, TrialCall)
    control: Channel[Sample] = Channel(launch.control, Sample)
    sys.stdout = sys.stderr
    logging.raiseExceptions = False
    logging.getLogger().addHandler(_Forwarder(main))
    logging.getLogger("so101d").setLevel(logging.INFO)
    try:
        runner = Runner(_load(launch.choice, main), launch.choice, launch.config, launch.rings)
        main.receive()
        main.send(Loaded())
        select.select([main], [], [])
        runner.try_out(main.receive()[-1], launch.choice.dry_run)
    except SystemExit:
        raise
    except BaseException as error:
        main.send(_failure(error))
        return
    control.receive()
    main.send(Ready(runner.start, runner.traits.counts_hits))
    age = SampleAge(launch.config.settings.rate_hz)
    while select.select([control], [], []):
        if samples := control.receive():
            for sample in samples:
                runner.remember(sample)
            if not runner.is_asked:
                continue
            try:
                stale = age.is_stale(samples[-1].slot, time.monotonic())
                control.send(NO_ANSWER if stale else runner.answer())
            except SystemExit:
                raise
            except Done:
                control.send(runner.no_answer())
                main.send(Finished())
            except BaseException as error:
                control.send(replace(runner.no_answer(), trouble=_trouble(error)))
            if marked := runner.marks.news(time.monotonic()):
                main.send(marked)


def _load(choice: PolicyChoice, main: Channel[TrialCall]) -> Policy:
    # A service's user may be unable to enter the caller's folder, which matters only to a relative path.
    with suppress(OSError):
        os.chdir(choice.folder or ".")
    if is_on_hub(choice):
        choice = replace(choice, spec=fetch(choice, lambda: main.send(Fetching())))
        main.send(Fetching(choice.spec))
    if choice.episode is None:
        return load_policy(choice.spec)
    from so101d.policies.replay import EpisodeReplay  # It loads pyarrow.

    return EpisodeReplay(Path(choice.spec), choice.episode, choice.units)


def _failure(error: BaseException) -> Failed:
    if isinstance(error, Error) and not isinstance(error, BadAnswerError):
        return Failed(text_of(error)[:_MAX_NOTE], error.exit_status)
    cause = describe_exception(error)[:_MAX_NOTE]
    return Failed(f"The policy failed its trial call: {cause}. Fix the policy, or check the cameras it uses.")


def _trouble(error: BaseException) -> Finding:
    if isinstance(error, Decline):
        return Finding(Condition.POLICY_DECLINED, detail=text_of(error)[:_MAX_NOTE])
    condition = Condition.POLICY_BAD_ANSWER if isinstance(error, BadAnswerError) else Condition.POLICY_RAISED
    return Finding(condition, detail=describe_exception(error)[:_MAX_NOTE])

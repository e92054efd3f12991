"""Giving each servo its ID. Only a servo that is alone on the bus is ever written to."""

from so101d.bringup.bus_scan import BAUD, FACTORY_ID, Found, Survey, survey
from so101d.bringup.dialogue import AbortedError, Dialogue, say
from so101d.core.errors import Error
from so101d.core.joints import JOINTS
from so101d.servos import registers as reg
from so101d.servos.bus import PATIENT_SECONDS, Bus
from so101d.servos.port import PortError

_PROOF_SECONDS = 5 * PATIENT_SECONDS


def number_servos(port: str, ids: tuple[int, ...], only: str | None) -> list[str]:
    """The joints whose servos were seen with the right ID."""
    with Dialogue() as dialogue:
        dialogue.require_terminal("Setting IDs")
        numbering = _Numbering(dialogue, port, dict(zip(JOINTS, ids, strict=True)), only)
        numbering.recognise(survey(port))
        # shoulder_pan comes last, since every new servo has its ID.
        for joint in [only] if only else reversed(JOINTS):
            try:
                numbering.number(joint)
            except AbortedError:
                raise AbortedError(
                    f"Stopped before {joint}. The servos keep the IDs they were given. To resume, run this "
                    "again: it skips the servos that are connected, and `s` skips any other."
                ) from None
    return [joint for joint in JOINTS if joint in numbering.done]


class _Numbering:
    def __init__(self, dialogue: Dialogue, port: str, ids: dict[str, int], only: str | None) -> None:
        self._dialogue, self._port, self._ids, self._only = dialogue, port, ids, only
        self._joints = {servo: joint for joint, servo in ids.items()}
        self.done: set[str] = set()

    def number(self, joint: str) -> None:
        question = f"Connect the {joint} servo to the adapter, alone, then press Enter. `s` skips it."
        while joint not in self.done:
            if self._dialogue.ask(question).lower() in ("s", "skip"):
                return
            try:
                seen = survey(self._port)
                self.recognise(seen)
                if joint not in self.done:
                    self._assign(self._lone_servo(seen, joint), joint)
            # Adapters get unplugged along with the servos.
            except (PortError, _UnsuitableError) as error:
                say(str(error))

    def recognise(self, seen: Survey) -> None:
        """The servos remember how far an earlier run came."""
        if self._only:
            return
        numbered = {each.id for each in seen.servos if each.baud == BAUD and each.memory}
        if not numbered >= set(self._joints):
            numbered.discard(FACTORY_ID)
        for joint, servo in self._ids.items():
            if servo in numbered and joint not in self.done:
                self.done.add(joint)
                say(f"{joint} already has ID {servo}.")

    def _lone_servo(self, seen: Survey, joint: str) -> Found:
        if not seen.servos:
            rejected = ", ".join(map(str, seen.rejected_bauds))
            raise _UnsuitableError(
                "No servo answers. Check the power supply, which USB does not replace, the 3-pin cable, and "
                "that a Waveshare board has both jumpers on B."
                + (f" The adapter rejects {rejected} baud, so those were not tried." if rejected else "")
            )
        (found, *others), wanted = seen.servos, self._ids[joint]
        if others or found.memory is None:
            listed = ", ".join(str(each.id) for each in seen.servos)
            raise _UnsuitableError(f"More than one servo answers (ID {listed}). Unplug all but {joint}.")
        if (model := reg.MODEL.decode(found.memory)) != reg.MODEL_STS3215:
            raise _UnsuitableError(f"This servo is model {model}, not an STS3215. Connect another.")
        if found.baud == BAUD and found.id in self._joints and found.id not in (wanted, FACTORY_ID):
            known = f"This servo has ID {found.id}, which is {self._joints[found.id]}'s."
            if not self._only:
                raise _UnsuitableError(f"{known} If it is meant for {joint}, use `--joint {joint}`.")
            if not self._dialogue.confirm(f"{known} Make it {joint}?"):
                raise _UnsuitableError("It keeps its ID.")
        return found

    def _assign(self, found: Found, joint: str) -> None:
        servo = self._ids[joint]
        # A new ID or baud rate holds at once, so only the next exchange can prove it.
        with Bus(self._port, found.baud) as bus:
            bus.write(found.id, reg.LOCK, 0)
            bus.write_unverified(found.id, reg.ID, servo)
            if bus.read(servo, reg.ID, _PROOF_SECONDS) is None:
                raise Error(f"The servo did not take ID {servo}. Check its power, and run this again.")
            bus.write_unverified(servo, reg.BAUD_RATE, 0)
        with Bus(self._port) as bus:
            bus.write(servo, reg.LOCK, 1)
        self.done.add(joint)
        say(f"{joint} now has ID {servo}.")


class _UnsuitableError(Error):
    """What is connected cannot be given the ID. The person may try again."""

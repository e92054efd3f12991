"""What to do about what a tick log shows. Each piece comes with the figure that it follows from."""

from collections.abc import Iterator

from so101d.ipc.realtime import CONTROL_PRIORITY
from so101d.ticklog.digest import DROPPED, REPLACED, Digest

# Less than this share of ticks is not worth acting on.
_RARE = 0.01
_OLD_FRAME_SECONDS = 0.5


def advise(digest: Digest) -> Iterator[str]:
    blame = digest.blame
    if replaced := digest.gaps.get(REPLACED):
        yield (
            f"Control processes that hung or ended, and were replaced: {replaced.count}. The servos kept "
            "their last goal meanwhile. The daemon's log gives the cause."
        )
    if (late := blame["wake"]) and digest.realtime:
        yield (
            f"Overruns from waking late despite real-time priority: {late}. Something below the scheduler "
            "took the processor. Look for a virtual machine's host, swapping, or on a Raspberry Pi "
            "throttling (`vcgencmd get_throttled`)."
        )
    elif late:
        yield (
            f"Overruns from waking late, without real-time priority: {late}. Other programs had the "
            "processor. Grant the priority, or move heavy work to another machine."
        )
    if late := blame["read"] + blame["write"]:
        yield (
            f"Overruns on the serial port (read or write): {late}. Its driver blocked, or the control "
            "process was interrupted there. Give the arm a USB port that it shares with no camera or hub."
        )
    if late := blame["step"] + blame["policy"]:
        yield (
            f"Overruns in `step` or `policy`: {late}. Neither can take that long by itself, so the control "
            "process was interrupted there. Lighten the machine's load, and check that it does not swap."
        )
    if not digest.realtime:
        yield (
            "No real-time priority. Run under systemd (`so101d service install`), or add the line "
            f"`USER - rtprio {CONTROL_PRIORITY}` to /etc/security/limits.d/so101d.conf and log in again."
        )
    if not digest.locked_memory:
        yield (
            "Memory was not locked, so a tick can wait for the disk. Run under systemd, or add the line "
            "`USER - memlock unlimited` to /etc/security/limits.d/so101d.conf and log in again."
        )
    if digest.policy_misses > _RARE * digest.policy_ticks:
        took = digest.policy.quantile(0.99) * 1e3
        yield (
            f"The policy had no target for {digest.policy_misses} of its {digest.policy_ticks} ticks"
            + (f", and its calls took up to {took:.0f} ms (p99)" if digest.policy.count else "")
            + ". If it declined or failed, the findings or the daemon's log say why. Otherwise return "
            "longer chunks, or run it on a faster machine with a `ws://` policy."
        )
    if digest.bus_errors.total() > _RARE * digest.ticks:
        name, count = digest.bus_errors.most_common(1)[0]
        yield (
            f"Replies lost or corrupt: {digest.bus_errors.total()}, the most ({count}) from {name}. "
            "Check the cables up to that servo, and the power supply."
        )
    for camera, age in digest.oldest_frames.items():
        if age is None:
            yield f"The camera {camera} gave no frame at all. If this run used it, check its cable."
        elif age > _OLD_FRAME_SECONDS:
            yield f"The camera {camera} gave no frame for {age:.1f} s. Check its cable and USB port."
    if dropped := digest.gaps.get(DROPPED):
        yield (
            "Ticks missing from this log because the disk was slow or full: "
            f"{dropped.seconds / digest.period:.0f}. Point `tick_log.folder` at a better one."
        )

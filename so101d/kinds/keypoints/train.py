"""Fitting `keypoints`: from demonstrations and a few of their pictures to a `Model`."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from so101d.core.errors import InputError
from so101d.core.joints import GRIPPER
from so101d.core.policy import Floats
from so101d.files.progress import progress
from so101d.kinds.base import Episodes, Footage
from so101d.kinds.keypoints.backbone import Backbone, Singles, read_weights
from so101d.kinds.keypoints.camera import Camera, refined
from so101d.kinds.keypoints.discovery import Frame, Phase, find_at, find_object, matches_of, usual_offset
from so101d.kinds.keypoints.grasps import BLOCKED, Demonstration, demonstrations_of, shut_width
from so101d.kinds.keypoints.landmark import Landmark
from so101d.kinds.keypoints.measurement import Trainer, camera_lag, cameras_without, object_matches
from so101d.kinds.keypoints.model import VERSION, Findings, Model, Mounted, Site, Step, event_name
from so101d.kinds.keypoints.paths import HOVER_MM, path_to
from so101d.kinds.keypoints.poses import HEIGHT, degrees_per_unit, hand_frame, leverage, place_of, tips_of
from so101d.kinds.keypoints.view import View, contrast, registration, shrunk, texture
from so101d.kinds.policy_file import Fitted

LEAST, MOST = 3, 20
# A landmark whose median error is larger than this is of no use, for a grasp and for a release.
_USELESS_MM = (15, 30)
_LEAST_SIMILARITY = 0.55
# People let go anywhere over a bin. Releases that scatter by less than this may all be into one.
_BIN_MM = 60
# A demonstration disagrees if its error is larger than this, and than several times the median.
_DISAGREEING_MM = 15
# Pictures are taken when the hand is this far from where it is going, as multiples of the hover's distance.
_DISTANCES = (2.5, 1.7, 1.2, 0.8)
_ADVICE = (
    "Record with the object in plain view of a camera that does not move, or of one on the wrist. Put it in "
    "another place each time, and always grasp it in the same way."
)


@dataclass(eq=False)
class _Learned:
    """What one camera gives for one event."""

    landmark: Landmark
    errors: dict[int, float]
    at_start: bool
    twins: bool


def train(draft: Fitted, episodes: Episodes, footage: Footage, backbone: str) -> Model:
    scale, fps = degrees_per_unit(draft.units), draft.rate_hz
    recorded = {each.index: (each.states * scale, each.actions * scale) for each in episodes}
    shown, left_out = _alike(demonstrations_of(recorded, fps))
    weights = read_weights(backbone)
    network, events = Backbone(weights), range(len(shown[0].events))
    cameras: dict[str, Mounted] = {}
    learned: list[dict[str, _Learned]] = [{} for _ in events]
    for name in footage.cameras:
        # One camera's frames take hundreds of megabytes, so they are not kept for the next.
        films = (_frames(each, name, footage, network) for each in progress(shown, f"Watching {name}"))
        if result := _learn_camera([frame for film in films for frame in film], shown, fps):
            cameras[name] = result[0]
            for event, own in result[1].items():
                learned[event][name] = own
    _require_landmarks(learned, shown, list(footage.cameras))
    disagreeing = _disagreeing(learned, [each.number for each in shown])
    if len(agreeing := [each for each in shown if each.number not in disagreeing]) >= LEAST:
        shown, left_out = agreeing, left_out | disagreeing
    findings = Findings(
        [each.number for each in shown],
        [{name: each.errors for name, each in own.items()} for own in learned],
        dict(sorted(left_out.items())),
        [each.number for each in shown if any(event.arrival != event.row for event in each.events)],
        [name for name in footage.cameras if name not in cameras],
    )
    steps = [_step(shown, event, learned[event], fps) for event in events]
    last_paths = [path_to(each, len(events), fps) for each in shown]
    return Model(VERSION, weights, cameras, steps, last_paths, _sag(shown), findings)


def _alike(everything: list[Demonstration]) -> tuple[list[Demonstration], dict[int, str]]:
    """Those with the usual number of events, and why each other one is left out."""
    counts = Counter(len(each.events) for each in everything if each.events)
    if not counts:
        raise InputError(
            "The gripper never closes on something and carries it in these episodes. --kind keypoints "
            "learns tasks that pick things up. Record such a task, or use --kind vision."
        )
    usual = counts.most_common(1)[0][0]
    shown = [each for each in everything if len(each.events) == usual]
    if len(shown) < LEAST:
        raise InputError(
            f"--kind keypoints needs {LEAST} demonstrations with the same grasps and releases, and these "
            f"have {len(shown)}. Record more, each of the whole task. Ten work well."
        )
    left_out = {
        each.number: f"it has {len(each.events)} grasps and releases, and most have {usual}"
        for each in everything
        if each not in shown
    }
    places = np.array([[place_of(each.poses[event.row]) for event in each.events] for each in shown])
    chosen = [0]
    while len(chosen) < min(MOST, len(shown)):
        gaps = np.linalg.norm(places[:, None] - places[chosen], axis=2).min(axis=1)
        gaps[chosen] = -1
        chosen.append(int(gaps.argmax()))
    return [shown[at] for at in sorted(chosen)], left_out


def _frames(shown: Demonstration, camera: str, footage: Footage, backbone: Backbone) -> list[Frame]:
    events, tips = shown.events, tips_of(shown.poses)

    def approach(first: int, last: int) -> list[int]:
        distances = np.linalg.norm(tips[first : last + 1] - tips[last], axis=1)
        return [
            first + int(np.flatnonzero(distances >= each * HOVER_MM).max(initial=0)) for each in _DISTANCES
        ]

    wanted: set[tuple[int, int, Phase]] = set()
    for grasp in range(0, len(events), 2):
        start, taken = events[grasp - 1].end if grasp else 0, events[grasp]
        wanted |= {(row, grasp, "before") for row in (0, *approach(start, taken.arrival))}
        if grasp + 1 < len(events):
            released = events[grasp + 1]
            carried = [(2 * taken.row + released.row) // 3, *approach(taken.row, released.row)]
            end = events[grasp + 2].arrival if grasp + 2 < len(events) else len(tips) - 1
            wanted |= {(row, grasp, "held") for row in carried} | {(end, grasp, "after")}
        else:
            wanted.add((len(tips) - 1, grasp, "held"))
    rows = sorted({row for row, _, _ in wanted})
    pictures = map(shrunk, footage.pictures(shown.number, camera, rows))
    views = {
        row: View(picture, backbone.features(picture), hand_frame(shown.states[row]))
        for row, picture in zip(rows, pictures, strict=True)
    }
    return [Frame(shown, row, grasp, phase, views[row]) for row, grasp, phase in sorted(wanted)]


def _learn_camera(
    frames: list[Frame], shown: list[Demonstration], fps: float
) -> tuple[Mounted, dict[int, _Learned]] | None:
    first, usual = [frame for frame in frames if frame.grasp == 0], usual_offset(shown)
    if not (found := find_object(first, usual)):
        return None
    camera, exemplars = found
    reference = None if camera.on_wrist else texture(frames[0].view.picture)
    if reference is not None:
        warps = {each.shown: registration(reference, each.view.picture) for each in first if each.row == 0}
        for frame in frames:
            frame.view.warp = warps[frame.shown]
    sites = [_site(shown, event) for event in range(len(shown[0].events))]
    trainer = Trainer(_frames_for(frames, 0, camera), 0, sites[0], -usual[2])
    if not (appearance := trainer.appearance(exemplars, camera)):
        return None
    outlined, pixels = object_matches(first, appearance, camera, usual)
    if len(set(owners := np.array([each.shown.number for each in outlined]))) < 2:
        return None
    lag = camera_lag(outlined, pixels, camera, usual, fps)
    frames = [each.lagged(lag) for each in frames]
    matches = matches_of([each.lagged(lag) for each in outlined], pixels)
    camera, offset = refined(camera, matches, usual)
    without = cameras_without(camera, matches, owners, usual, [each.number for each in shown])
    learned = {}
    for event, site in enumerate(sites):
        own = _frames_for(frames, event, camera)
        held = offset if event < 2 else usual_offset(shown, event - event % 2)
        arm = -complex(held[2] - held[3] * (event % 2), held[1])
        floor = min(float(np.median(each.poses[:, HEIGHT])) for each in sites)
        looks = find_at(own, event, camera, abs(arm), floor) if event else exemplars
        if looks is not None and (one := _learn_landmark(own, event, site, arm, looks, camera, without)):
            learned[event] = one
    least_contrast = 0.25 * min(contrast(frame.view.picture) for frame in frames)
    # A camera that cannot measure the object has a geometry that nothing confirms.
    return (Mounted(camera, reference, least_contrast), learned) if 0 in learned else None


def _site(shown: list[Demonstration], event: int) -> Site:
    return Site(np.array([each.poses[each.events[event].row] for each in shown]))


def _frames_for(frames: list[Frame], event: int, camera: Camera) -> list[Frame]:
    """Those in which an event's landmark lies untouched. The arm near it hides it from a fixed camera."""
    phases = ("before", "held") if event % 2 else ("before",)
    own = [frame for frame in frames if frame.grasp == event - event % 2 and frame.phase in phases]
    if camera.on_wrist:
        return own

    def distance(frame: Frame) -> float:
        goal = frame.shown.poses[frame.shown.events[event].row]
        return float(np.linalg.norm(frame.view.hand[:, 3] - tips_of(goal)))

    return [frame for frame in own if frame.row == 0 or distance(frame) > 2 * HOVER_MM]


def _learn_landmark(
    frames: list[Frame],
    event: int,
    site: Site,
    arm: complex,
    exemplars: Singles,
    camera: Camera,
    without: dict[int, Camera],
) -> _Learned | None:
    """Outlines by colour are the sharper, but not every thing has one colour. The best way is kept."""
    trainer, useless = Trainer(frames, event, site, arm), _USELESS_MM[event % 2]
    best: tuple[float, _Learned | None] = np.inf, None
    for by_colour, shaded in ((True, False), (True, True), (False, False)):
        appearance = trainer.appearance(exemplars, camera, by_colour, shaded)
        samples = trainer.samples(appearance, camera) if appearance else []
        if not (appearance and (fitted := trainer.landmark(appearance, samples))):
            continue
        landmark, used = fitted
        explained = {each.frame.shown.number for each in used}
        errors = trainer.leave_one_out(used, without)
        for number in {each.frame.shown.number for each in samples} - explained:
            own = [each for each in samples if each.frame.shown.number == number]
            errors[number] = trainer.leave_one_out([*used, *own], without, [number])[number]
        typical = float(np.median(list(errors.values())))
        # Knowing nothing would be off by the spread, and so might a chance likeness.
        predicts = typical < min(useless, max(site.spread / 2, useless / 2))
        if not predicts or len(explained) < 0.5 * len(without) or landmark.similarity[0] < _LEAST_SIMILARITY:
            continue
        landmark = replace(landmark, error_mm=max(typical, 1.5) * (0.6 if camera.on_wrist else 1))
        score = np.mean([min(errors.get(number, useless), useless) for number in without]) * (
            1 if by_colour else 1.5
        )
        if score < best[0]:
            first = {each.frame.shown.number for each in used if each.frame.row == 0}
            counts = [len(_apart(landmark, camera, each.frame.view, site)) for each in used]
            at_start = not camera.on_wrist and len(first) >= 0.6 * len(without)
            best = (
                float(score),
                _Learned(landmark, errors, at_start, bool(np.mean(np.array(counts) > 1) > 0.3)),
            )
        if best[0] < useless / 3:
            break
    return best[1]


def _apart(landmark: Landmark, camera: Camera, view: View, site: Site) -> list[complex]:
    """The places of the separate things that look just like the landmark."""
    places: list[complex] = []
    for each in landmark.find("", camera, view, site.height):
        if each.doubt < 0.6 and all(abs(each.tip - place) > 2 * landmark.shape[0, 0] for place in places):
            places.append(each.tip)
    return places


def _require_landmarks(
    learned: list[dict[str, _Learned]], shown: list[Demonstration], cameras: list[str]
) -> None:
    for event, own in enumerate(learned):
        site = _site(shown, event)
        one_place = site.scatter < _BIN_MM if event % 2 else event > 0 and site.fixed
        if not own and not one_place:
            deed = "releases" if event % 2 else "grasps"
            advice = "Release it at one place, or on a thing that a camera sees." if event % 2 else _ADVICE
            raise InputError(
                f"Cannot learn {event_name(event, len(learned))}: nothing in the pictures of "
                f"{', '.join(cameras)} predicts where the hand {deed}, which varies by "
                f"{site.spread:.0f} mm. {advice}"
            )


def _disagreeing(learned: list[dict[str, _Learned]], numbers: list[int]) -> dict[int, str]:
    """Those for which every camera expects the hand somewhere else, or sees no object where it grasps."""
    found = {}
    for event, own in enumerate(learned):
        best: dict[int, float] = {}
        name = event_name(event, len(learned))
        for number, error in (pair for each in own.values() for pair in each.errors.items()):
            best[number] = min(error, best.get(number, np.inf))
        limit = max(_DISAGREEING_MM, 4 * float(np.median(list(best.values())))) if best else 0
        for number in (number for number, error in best.items() if error > limit):
            found[number] = f"the hand is {best[number]:.0f} mm from where the others would have it at {name}"
        if own and event % 2 == 0:
            found |= dict.fromkeys(set(numbers) - set(best), f"no camera sees {name} where the hand grasps")
    return found


def _step(shown: list[Demonstration], event: int, learned: dict[str, _Learned], fps: float) -> Step:
    direct = [each for each in shown if each.events[event].arrival == each.events[event].row] or shown
    if event % 2:
        gripper, empty = np.median([each.states[each.events[event].end, GRIPPER] for each in shown]), None
    else:
        holds = [_hold(each, event) for each in shown]
        width = np.median(
            [np.median(each.states[rows, GRIPPER]) for each, rows in zip(shown, holds, strict=True)]
        )
        # The daemon eases a blocked gripper's goal, so only the first moments show what was asked for.
        gripper = np.median(
            [each.actions[rows, GRIPPER].min() for each, rows in zip(shown, holds, strict=True)]
        )
        shut = max(gripper, shut_width(shown))
        empty = float(width + shut) / 2 if width - shut > BLOCKED else None
    return Step(
        _site(shown, event).poses,
        [path_to(each, event, fps) for each in direct],
        float(gripper),
        empty,
        {name: each.landmark for name, each in learned.items()},
        any(each.at_start for each in learned.values()),
        any(each.twins for each in learned.values()),
    )


def _hold(shown: Demonstration, grasp: int) -> slice:
    taken, *later = shown.events[grasp:]
    return slice(taken.end, later[0].start + 1 if later else None)


def _sag(shown: list[Demonstration]) -> Floats:
    """A joint lags behind its goal by its speed, and sags below it by the weight that it carries."""
    lead = np.concatenate([(each.actions - each.states)[::3] for each in shown])
    speeds = np.concatenate([np.gradient(each.states, axis=0)[::3] for each in shown])
    torques = np.array([leverage(row) for each in shown for row in each.states[::3]])
    sag = np.zeros(GRIPPER + 1)
    for joint in np.flatnonzero(torques.any(axis=0)):
        terms, rows = np.column_stack([torques[:, joint], speeds[:, joint]]), np.ones(len(lead), bool)
        # Resting on a stop or pressing on the table fits neither.
        for _ in range(3):
            slopes = np.linalg.lstsq(terms[rows], lead[rows, joint])[0]
            misfits = np.abs(terms @ slopes - lead[:, joint])
            rows = misfits <= np.quantile(misfits, 0.8)
        sag[joint] = slopes[0]
    return sag

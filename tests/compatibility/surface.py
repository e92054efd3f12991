"""Observes all that docs/compatibility.md calls public, as a user meets it.

Each part gives facts, as `comparison.py` reads them. The private imports are the command line's tree, and two
lists of names.
"""

import dataclasses
import http.client
import inspect
import json
import os
import re
import shutil
import subprocess
import sys
import threading
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import filterfalse
from pathlib import Path
from typing import Literal, get_args, get_origin
from unittest.mock import patch

import gymnasium
import typer
import yaml
from prometheus_client.parser import text_string_to_metric_families
from websockets.sync.client import connect
from websockets.sync.server import serve

import so101d
from so101d.cli.app import app
from so101d.core.boundaries import NAMES as BOUNDARIES
from so101d.core.messages import CueName
from tests.compatibility import examples
from tests.rig import Program, wait_until

DATA = Path(__file__).parent / "data"
_DATASET = DATA / "b0a5332" / "dataset"
_SECRET = "a-secret-of-some-length"
_TOKEN = {"Authorization": f"Bearer {_SECRET}"}
# What serves only our own pages, and keys that are present only at some moments.
_UNPINNED = re.compile(r"/rig: key \.(kinds|tunes)|\.(refusals|picture_age_ms|last_minute\.policy_ms)\.")


def command_facts(command, name="so101d"):
    yield f"{name}: exists"
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for each in command.params:
        names = (
            [f"argument {arguments.index(each) + 1}"]
            if each in arguments
            else each.opts + each.secondary_opts
        )
        for spelling in names:
            yield f"{name}: {spelling} {'is a flag' if getattr(each, 'is_flag', False) else 'takes a value'}"
        if each.multiple or each.nargs == -1:
            yield f"{name}: {names[0]} repeats"
        if each.required:
            yield f"{name}: requires {names[0]}"
        yield from (
            f"{name}: {names[0]} may be {choice}" for choice in _choices(each.type_descriptor.annotation)
        )
    for word, child in getattr(command, "commands", {}).items():
        yield from command_facts(child, f"{name} {word}")


def _choices(annotation):
    parts = get_args(annotation)
    return parts if get_origin(annotation) is Literal else [each for part in parts for each in _choices(part)]


def python_facts(thing, name):
    yield f"{name}: exists"
    if inspect.isclass(thing) and issubclass(thing, BaseException):
        yield f"{name}: is an exception"
        return
    parameters = [each for each in inspect.signature(thing).parameters.values() if each.name != "self"]
    for place, each in enumerate(parameters, 1):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            continue
        if each.kind != each.KEYWORD_ONLY:
            yield f"{name}: argument {place} is {each.name}"
        if each.kind != each.POSITIONAL_ONLY:
            yield f"{name}: keyword {each.name}"
        if each.default is each.empty:
            yield f"{name}: requires {each.name}"
    if dataclasses.is_dataclass(thing):
        yield from (f"{name}: field {each.name}" for each in dataclasses.fields(thing))
    for word, method in inspect.getmembers(thing, inspect.isfunction) if inspect.isclass(thing) else ():
        if not word.startswith("_"):
            yield from python_facts(method, f"{name}.{word}")


def key_facts(document, name, path=""):
    if isinstance(document, dict):
        for key, value in document.items():
            yield f"{name}: key {path}.{key}"
            yield from key_facts(value, name, f"{path}.{key}")
    elif isinstance(document, list):
        for value in document:
            yield from key_facts(value, name, f"{path}[]")


def commands(folder):
    yield from command_facts(typer.main.get_command(app))
    # The kinds are found at run time, so they are read where a user reads them.
    shown = subprocess.check_output([sys.executable, "-m", "so101d", "fit", "--help"], text=True)
    for kind in re.findall(r"^  (\S+)", shown.partition("\nKinds")[2], re.MULTILINE):
        yield f"so101d fit: --kind may be {kind}"


def python(folder):
    for name in so101d.__all__:
        yield from python_facts(getattr(so101d, name), f"so101d.{name}")
    info = folder / "pinned-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: pinned\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[so101d.policies]\npinned = pinned_form:load\n[so101d.kinds]\npinned = pinned_kind\n"
    )
    (folder / "pinned_form.py").write_text("def load(argument):\n    return lambda obs: obs.state\n")
    (folder / "pinned_kind.py").write_text(examples.KIND)
    # `python -m` looks for packages in its working folder.
    output(folder, "fit", _DATASET, "--kind=pinned", "--option=level=7", "--keep-failures", "--out=fitted")
    with patch.object(sys, "path", [str(folder), *sys.path]):
        if not _refusal(so101d.load_policy, "pinned://x"):
            yield "entry points: group so101d.policies"
        if list(so101d.load_policy(folder / "fitted")(so101d.Observation([0] * 6))) == [7] * 6:
            yield "entry points: group so101d.kinds"


def environments(folder):
    with gymnasium.make("so101d.gym:so101d/BrickInBox-v0", cameras=[]) as env:
        env.reset(seed=0)
        observation, *_, info = env.step([0] * 6)
    yield from key_facts({"observation": observation, "info": info}, "so101d/BrickInBox-v0")
    for name, spec in gymnasium.registry.items():
        if spec.namespace == "so101d":
            yield from python_facts(
                gymnasium.envs.registration.load_env_creator(spec.entry_point).__init__, name
            )


def names(folder):
    yield from (f"cue: {each}" for each in get_args(CueName))
    yield from (f"boundary: {each}" for each in BOUNDARIES.values())


def configuration(folder):
    def refusal(keys):
        (folder / "so101d.yaml").write_text(yaml.safe_dump(examples.LEAST_CONFIGURATION | keys))
        return _refusal(so101d.Client, folder / "so101d.yaml")

    assert refusal({"limits": {"nonsense": 1}}), "an unknown key passes, so passing proves nothing"
    return [
        f"configuration: takes {json.dumps(keys)}" for keys in examples.CONFIGURATIONS if not refusal(keys)
    ]


def policy_options(folder):
    """None of these models loads. An option is known if the refusal is the same as without it."""
    (folder / "model.onnx").write_bytes(b"no model")
    (folder / "checkpoint").mkdir()
    (folder / "checkpoint/config.json").write_text("{}")
    headers = []

    def refuse(connection, request):
        headers.append(str(request.headers))
        return connection.respond(403, "")

    with serve(None, "127.0.0.1", 0, process_request=refuse) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        remote = f"ws://127.0.0.1:{server.socket.getsockname()[1]}"
        specs = {"onnx": folder / "model.onnx", "checkpoint": folder / "checkpoint", "remote": remote}
        for kind, spec in specs.items():
            plain = _refusal(so101d.load_policy, spec)
            assert _refusal(so101d.load_policy, f"{spec}#nonsense=1") != plain, f"{kind} ignores its options"
            for option in examples.POLICY_OPTIONS[kind]:
                if _refusal(so101d.load_policy, f"{spec}#{option}") == plain:
                    yield f"{kind} policy: takes #{option}"
        with patch.dict(os.environ, SO101D_API_KEY=_SECRET):
            _refusal(so101d.load_policy, remote)
    if _SECRET in headers[-1]:
        yield "environment: SO101D_API_KEY"


def reports(folder):
    shutil.copytree(_DATASET, folder / "whole")
    shutil.copytree(_DATASET, folder / "damaged")
    next((folder / "damaged/videos").rglob("*.mp4")).unlink()
    yield from _printed(folder, "dataset info", "whole")
    yield from _printed(folder, "dataset check", "damaged")
    yield from _printed(folder, "eval", "whole", "--holdout", 1, "--sweep", "--policy", "hold")
    yield from _printed(folder, "rollout", "--policy", "hold", "--trials", 1, "--episode-seconds", 1)


def rig(folder):
    """One emulator and one daemon, taken through the states in which every key has a value."""
    with ExitStack() as stack:
        emulator = stack.enter_context(running(folder, "emulate", "--dir", "."))
        wait_until(lambda: "follower" in emulator.out and (folder / "faults").exists())
        (folder / "faults").write_text("gripper heat 60\n")
        yield from _printed(folder, "doctor", "-c", "so101d.yaml")
        (folder / "faults").write_text("gripper heat 30\n")
        shutil.copytree(_DATASET, folder / "data/stored")
        with (folder / "so101d.yaml").open("a") as file:
            file.write("web: {policies: {still: hold}, datasets: {data: data}}\n")
        with patch.dict(os.environ, SO101D_TOKEN=_SECRET):
            daemon = stack.enter_context(running(folder, "serve", "-c", "so101d.yaml", "--http", 0))
        port = _port(daemon)
        yield from filterfalse(_UNPINNED.search, _daemon(folder, port))
        yield from _datasets(port)
        daemon.kill()
        yield from _fault_lines(folder, emulator, examples.FAULT_LINES)


def pair(folder):
    """Only what two arms and a workspace add."""
    with running(folder, "emulate", "--dir", ".", "--arms", 2) as emulator:
        wait_until(lambda: "follower" in emulator.out and (folder / "faults").exists())
        config = yaml.safe_load(emulator.out) | {"cameras": {}, "workspace": {"floor_mm": -100}}
        (folder / "pair.yaml").write_text(yaml.safe_dump(config))
        with running(folder, "serve", "-c", "pair.yaml", "--http", 0) as daemon:
            port, client = _port(daemon), so101d.Client(folder / "pair.yaml")
            wait_until(lambda: client.status()["mode"] == "idle")
            status = client.status()
            yield from key_facts({key: status[key] for key in ("arms", "workspace")}, "a pair's status")
            yield from (f"a pair's status: joint {at} is {name}" for at, name in enumerate(status["joints"]))
            yield from key_facts({"arms": _get(port, "rig")["arms"]}, "a pair's /api/v1/rig")
        yield from _fault_lines(folder, emulator, examples.PAIR_FAULT_LINES)


PARTS = {
    each.__name__: each
    for each in (commands, python, environments, names, configuration, policy_options, reports, rig, pair)
}


@contextmanager
def running(folder, *arguments):
    program = Program(arguments, folder)
    try:
        yield program
    finally:
        program.kill()


def output(folder, *arguments):
    with running(folder, *arguments) as program:
        program.wait(120)
        assert program.out, program.log
        return program.out


def _printed(folder, command, *arguments):
    document = json.loads(output(folder, *command.split(), *arguments, "--json"))
    return key_facts(document, f"so101d {command} --json")


def _refusal(function, argument):
    try:
        function(argument)
    except so101d.Error as error:
        return str(error)
    return None


def _port(daemon):
    return int(daemon.expect(r"http://127.0.0.1:(\d+)/")[1])


def _ask(port, method, path, body=None, headers=_TOKEN):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request(method, path, body, headers)
        response = connection.getresponse()
        return response.status, response.read()


def _get(port, route):
    return json.loads(_ask(port, "GET", f"/api/v1/{route}")[1])


def _daemon(folder, port):
    ask, client = partial(_ask, port), so101d.Client(folder / "so101d.yaml")
    wait_until(lambda: client.status()["mode"] == "idle")
    client.policy("hold")

    def records():
        """On a busy machine, the emulator's cameras can be late."""
        refusal = _refusal(lambda path: client.record(path, task="Stay"), folder / "data/trials")
        assert not refusal or "delivers no frames" in refusal, refusal
        return not refusal

    wait_until(records, 90)
    yield from key_facts(wait_until(lambda: _observation(port), 120), "GET /api/v1/observation")
    wait_until(lambda: client.status()["recording"]["phase"] == "recording")
    # The histograms have a series only once the web process has seen such a tick.
    wait_until(lambda: re.search(rb'frame_age_seconds_count{.*"side"', ask("GET", "/metrics")[1]))
    (folder / "faults").write_text("gripper heat 60\nelbow_flex brownout\n")
    wait_until(lambda: (status := client.status())["fault"] and status["findings"])
    yield from _printed(folder, "status", "-c", "so101d.yaml")
    yield from key_facts(client.status(), "so101d.Client.status()")
    for route in ("status", "rig"):
        yield from key_facts(_get(port, route), f"GET /api/v1/{route}")
    if ask("GET", "/api/v1/cameras/up")[1].startswith(b"\xff\xd8"):
        yield "GET /api/v1/cameras/NAME: gives a JPEG"
    yield from _metrics(ask("GET", "/metrics")[1].decode())
    offered = ["so101d.v1", f"bearer.{_SECRET}"]
    with connect(f"ws://127.0.0.1:{port}/api/v1/live", subprotocols=offered, proxy=None) as stream:
        yield f"WebSocket /api/v1/live: subprotocol {stream.subprotocol}"
        yield from key_facts(json.loads(stream.recv(30)), "WebSocket /api/v1/live")
    with connect(f"ws://127.0.0.1:{port}/api/v1/cameras/up", additional_headers=_TOKEN, proxy=None) as stream:
        if stream.recv(30).startswith(b"\xff\xd8"):
            yield "WebSocket /api/v1/cameras/NAME: gives a JPEG"
    status, body = ask("GET", "/api/v1/status", headers={})
    yield from ["environment: SO101D_TOKEN"] * (status == 401)
    yield from key_facts(json.loads(body), "HTTP error")

    def known(route, body):
        # 409 is "understood, but not now".
        return ask("POST", f"/api/v1/{route}", json.dumps(body))[0] in (200, 409)

    assert not known("commands/nonsense", {}) and not known(
        "commands/policy", {"name": "still", "nonsense": 1}
    )
    posts = [(f"commands/{command}", body) for command, body in examples.HTTP_COMMANDS]
    for route, body in posts + [("jog", body) for body in examples.JOGS]:
        if known(route, body):
            yield f"POST /api/v1/{route}: takes {json.dumps(body)}"


def _observation(port):
    """None unless both cameras are live, since their names are keys."""
    seen = _get(port, "observation")
    return seen if len(seen.get("images", ())) == 2 else None


def _datasets(port):
    listing = "episodes?dataset=data/stored"
    yield from key_facts(_get(port, "datasets"), "GET /api/v1/datasets")
    yield from key_facts(_get(port, f"{listing}&quick=true"), "GET /api/v1/episodes")
    for edit in examples.EPISODE_EDITS:
        query = f"dataset=data/stored&version={_get(port, listing)['version']}"
        if _ask(port, "POST", f"/api/v1/episodes/0/{edit}&{query}")[0] == 200:
            yield f"POST /api/v1/episodes/N: takes {edit}"
    wish = json.dumps({"dataset": "data/stored", "kind": "nearest", "units": "degrees"})
    for method, body in (("POST", wish), ("DELETE", None), ("GET", None)):
        yield from key_facts(json.loads(_ask(port, method, "/api/v1/fit", body)[1]), f"{method} /api/v1/fit")


def _metrics(text):
    for family in text_string_to_metric_families(text):
        for sample in family.samples:
            yield f"metric {sample.name}: is a {family.type}"
            for label, value in sample.labels.items():
                yield f"metric {sample.name}: label {label}" + ("" if label == "le" else f"={value}")


def _fault_lines(folder, emulator, lines):
    """A line is known if the emulator does not answer it as it answers nonsense."""

    def answer(line, mark):
        start = len(emulator.log)
        (folder / "faults").write_text(f"{line}\n{mark}\n")
        emulator.expect(f"{mark}.*\n")
        return emulator.log[start:]

    complaint = re.search("nonsense(.*)", answer("nonsense", "mark-first"))[1]
    for number, line in enumerate(lines):
        if line + complaint not in answer(line, f"mark-{number}-"):
            yield f"fault line: {line}"

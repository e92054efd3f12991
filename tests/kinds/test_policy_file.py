import pickle
import zlib
from pathlib import Path

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace

from so101d import Observation, load_policy
from so101d.core.errors import InputError
from so101d.kinds import policy_file as file
from so101d.kinds.policy_file import Array, read_fitted, write_fitted
from so101d.policies.answers import ask
from tests.kinds.sweeps import pose

V1 = Path(__file__).parent / "data/v1"
WHOLE = (V1 / "nearest").read_bytes()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "policy"


@pytest.mark.parametrize(
    ("kind", "rows"),
    [
        ("nearest", [pose(12, 2), pose(13, 2)]),
        # The closest demonstration, with a lift of 2, failed.
        ("improved", [pose(12, 0), pose(13, 0)]),
        ("mlp", [pose(12.342, 2), pose(13.375, 1.999)]),
        ("lookup", [pose(12, 2)]),
        ("mean", [pose(11.5, 1)]),
        ("hold", [pose(10, 2)]),
    ],
)
def test_a_file_of_version_1_answers_as_it_did(kind, rows):
    policy = load_policy(V1 / kind)
    assert (policy.spec.units, policy.spec.rate_hz, policy.spec.cameras) == ("degrees", 30, ())
    answer = ask(policy, policy.spec, Observation(pose(10, 2), history=[pose(9, 2)]))
    assert answer.rows == pytest.approx(np.array(rows), abs=1e-3)


def test_every_truncation_and_every_altered_byte_is_refused(path):
    whole = (V1 / "mean").read_bytes()
    for at in range(len(whole)):
        for content in (whole[:at], whole[:at] + bytes([whole[at] ^ 0x40]) + whole[at + 1 :]):
            path.write_bytes(content)
            with pytest.raises(InputError, match=r"is not a fitted policy|truncated or has been altered"):
                load_policy(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (WHOLE[:1000], "damaged: it is truncated.*fit it again"),
        (WHOLE.replace(b"policy 1\n", b"policy 3\n"), r"format 3, newer than this so101d reads \(2\)"),
        (pickle.dumps(print), "not a fitted policy"),
        (b'{"kind": "nearest"}', "not a fitted policy"),
        (b"so101d policy 1\n\xc1" + zlib.crc32(b"\xc1").to_bytes(4, "little"), "damaged"),
    ],
    ids=["truncated", "newer", "pickle", "json", "no map"],
)
def test_a_bad_file_is_named_with_its_fault(path, content, message):
    path.write_bytes(content)
    with pytest.raises(InputError, match=f"{path}.*{message}"):
        load_policy(path)


@pytest.mark.parametrize("kind", ["nearest", "mlp", "lookup"])
def test_arrays_that_are_missing_or_do_not_fit_are_refused(path, kind):
    fitted = read_fitted(V1 / kind)
    for name, array in fitted.arrays.items():
        others = {key: value for key, value in fitted.arrays.items() if key != name}
        faults = Array.of(np.full(array.shape, np.nan)), Array.of(np.ones((3, 5))), Array(array.shape, b"x")
        for arrays in (others, *(others | {name: fault} for fault in faults)):
            write_fitted(path, replace(fitted, arrays=arrays))
            with pytest.raises(InputError, match="damaged"):
                load_policy(path)


@pytest.mark.parametrize("novelty", [{"kind": "forest"}, {"trees": 3}])
def test_an_intact_file_with_an_unknown_kind_or_option_is_newer(path, novelty):
    content = msgspec.to_builtins(read_fitted(V1 / "mean"), builtin_types=[bytes])
    body = msgspec.msgpack.encode(content | {"recipe": content["recipe"] | novelty})
    path.write_bytes(b"so101d policy 1\n" + body + zlib.crc32(body).to_bytes(4, "little"))
    with pytest.raises(InputError, match=r"newer so101d .*(forest|trees).*Update"):
        load_policy(path)


def test_the_size_limit_holds_for_reading_and_writing(path, monkeypatch):
    fitted = read_fitted(V1 / "nearest")
    monkeypatch.setattr(file, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="is over"):
        load_policy(V1 / "nearest")
    with pytest.raises(InputError, match="would be over"):
        write_fitted(path, fitted)
    assert not path.exists()

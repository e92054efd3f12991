import pytest

from so101d.core.addresses import shown_spec, without_secrets


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("wss://user:pass@host/?token=X", "wss://host/"),
        ("WSS://user:pass@host:8000/a?token=X#units=degrees", "WSS://host:8000/a#units=degrees"),
        ("ws://host/?mail=me@there&token=X", "ws://host/"),
        ("ws://user:pass@[::1]:80?token=a@b", "ws://[::1]:80"),
        *((f"rtsp://user:pa{sign}ss@host/live", "rtsp://host/live") for sign in "@#/?: "),
        ("ws://host#units=degrees?token=X", "ws://host#units=degrees"),
        ("ws://host#token=X&state_key=state", "ws://host#state_key=state"),
        ("ws://user:pass@host:port/?token=X", "ws://host:port/"),
        ("From ws://a:b@one to http://two?c=d it went", "From ws://one to http://two it went"),
    ],
)
def test_secrets_are_left_out(given, shown):
    assert without_secrets(given) == without_secrets(shown) == shown


@pytest.mark.parametrize(
    "text",
    [
        "wave.py:wave",
        "me@home/tape?",
        "ws://host:8000 wrote to me@home",
        "ws://h#camera.observation/image=up",
    ],
)
def test_other_text_stays(text):
    assert without_secrets(text) == text


@pytest.mark.parametrize(
    ("spec", "shown"),
    [
        ("u:SECRET@host:1/?token=SECRET", "host:1/"),
        ("ws:/u:SECRET@host", "host"),
        ("ws//u:SECRET@host", "host"),
        ("host:1/?token=SECRET", "host:1/"),
        ("runs/2026-01-01T10:30/model@best.onnx", "runs/2026-01-01T10:30/model@best.onnx"),
        ("/home/me@work/wave.py:wave", "/home/me@work/wave.py:wave"),
    ],
)
def test_a_policy_s_url_without_its_scheme_keeps_its_secrets_too(spec, shown):
    assert shown_spec(spec) == shown

"""Text from users' code, made safe to send, show and store."""

from so101d.core.addresses import without_secrets

_MAX_READ = 20_000


def text_of(value: object) -> str:
    """Like `str`, but it never raises, is valid UTF-8, and holds no URL's secrets."""
    try:
        text = str(value)[:_MAX_READ]
    except BaseException:
        return f"({type(value).__name__} has no readable text)"
    return without_secrets(text.encode(errors="backslashreplace").decode())

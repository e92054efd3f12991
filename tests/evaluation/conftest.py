from tests.kinds.conftest import lines, tape  # noqa: F401

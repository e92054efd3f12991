import re

import pytest

from tests.rig import Bench
from tests.web.serving import Site


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """`serve`, with two cameras and no token."""
    with Bench(tmp_path_factory.mktemp("site")) as bench:
        site = Site(bench)
        yield site
        assert re.findall(r"Traceback|ERROR +Dashboard.*", site.daemon.log) == []

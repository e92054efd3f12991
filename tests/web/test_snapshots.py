import asyncio
import itertools
import os
import time

import cv2
import numpy as np

from so101d.ipc.ring import Ring, create_ring
from so101d.web.snapshots import Pictures, Shared


def test_those_who_wait_together_share_one_run_and_a_later_one_gets_its_own():
    async def ask():
        shared = Shared(itertools.count().__next__)
        return await asyncio.gather(*(shared.fresh() for _ in range(50))), await shared.fresh()

    assert asyncio.run(ask()) == ([0] * 50, 1)


def test_a_frame_is_encoded_once_and_a_large_one_is_scaled_down():
    descriptor = create_ring(1920 * 1080 * 3)
    pictures = Pictures(descriptor)
    assert pictures.newest() == b""
    Ring(descriptor).put(memoryview(b"\xff\0\0" * 1920 * 1080), 1920, 1080, time.monotonic() + 60)
    os.close(descriptor)
    jpeg = pictures.newest()
    assert pictures.newest() is jpeg
    picture = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR_RGB)
    assert picture.shape == (540, 960, 3) and picture[0, 0, 0] > 250

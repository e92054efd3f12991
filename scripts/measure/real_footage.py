"""What `keypoints` matches in a real wrist camera's video, in which the jaws approach a chess piece.

The video has no joint values, so nothing can be fitted to it. This tries the features alone.
Usage: python scripts/measure/real_footage.py ../shared/data/video/wrist_camera.mp4 PICTURE.png [BACKBONE...]
"""

import sys
import time
from itertools import islice, permutations

import av
import cv2
import numpy as np

from so101d.kinds.keypoints import BACKBONE
from so101d.kinds.keypoints.backbone import Backbone, read_weights
from so101d.kinds.keypoints.discovery import strongest
from so101d.kinds.keypoints.landmark import peaks, similarities
from so101d.kinds.keypoints.view import View

# The piece's middle in every 15th frame, model-labelled. A match this near is on it.
PIECE = np.array(
    [(343, 220), (361, 220), (361, 220), (361, 233), (351, 238), (343, 250), (343, 250), (338, 261)]
)
NEAR = 45


def match(view, patch):
    return next(peaks(view, similarities(view.features, patch[None] / np.linalg.norm(patch)))).pixel


def patch_at(view, pixel):
    column, row = (pixel / view.cell).round().astype(int)
    return view.features[row, column]


def main(video, out, *backbones):
    with av.open(video) as container:
        pictures = [
            each.to_ndarray(format="rgb24") for each in islice(container.decode(video=0), 0, None, 15)
        ]
    for name in reversed(backbones or [BACKBONE]):
        backbone, started = Backbone(read_weights(name)), time.process_time()
        views = [View(picture, backbone.features(picture), np.eye(3, 4)) for picture in pictures]
        milliseconds = (time.process_time() - started) / len(views) * 1000
        pairs = list(permutations(zip(views, PIECE, strict=True), 2))
        hits = sum(np.linalg.norm(match(to, patch_at(*seen)) - piece) < NEAR for seen, (to, piece) in pairs)
        print(f"{name}: {hits} of {len(pairs)} matches are on the piece; {milliseconds:.0f} ms a picture.")
    # The candidates that a fit would try, and where each one is matched.
    features = views[4].features
    change = np.linalg.norm(features - views[0].features, axis=2)
    for number, patch in enumerate(strongest(features, change * np.linalg.norm(features, axis=2), 12)):
        found = np.array([match(view, patch) for view in views])
        print(f"Candidate {number}: on the piece in {(np.hypot(*(found - PIECE).T) < NEAR).sum()} of 8.")
        for picture, pixel in zip(pictures, found, strict=True):
            cv2.putText(picture, str(number), pixel.astype(int).tolist(), 0, 0.8, (0, 255, 0), 2)
    cv2.imwrite(out, np.vstack([np.hstack(pictures[:8:3]), np.hstack(pictures[1:8:3])])[..., ::-1])


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Private. The camera processes."""

import os

# OpenCV and FFmpeg would repeat their own complaints at every retry. They read these when they load.
os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")

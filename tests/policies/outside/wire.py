"""openpi's encoding through the msgpack package, so that our own codec is not its own witness."""

import msgpack
import numpy as np


def as_map(array):
    return {b"__ndarray__": True, b"data": array.tobytes(), b"dtype": array.dtype.str, b"shape": array.shape}


def pack(message):
    return msgpack.packb(message, default=as_map)


def unpack(data):
    def revive(entries):
        if b"__ndarray__" not in entries:
            return entries
        return np.frombuffer(entries[b"data"], entries[b"dtype"]).reshape(entries[b"shape"])

    return msgpack.unpackb(data, object_hook=revive)

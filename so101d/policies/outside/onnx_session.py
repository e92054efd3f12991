"""ONNX Runtime on the device that was asked for, and on no other."""

import ctypes
import re
from pathlib import Path
from typing import Any

import onnxruntime

from so101d.core.errors import InputError

CPU = "cpu"
# Left to their defaults, CUDA and CoreML compute with fewer bits than the model was checked with.
_PROVIDERS: dict[str, tuple[str, dict[str, str]]] = {
    CPU: ("CPUExecutionProvider", {}),
    "cuda": ("CUDAExecutionProvider", {"use_tf32": "0"}),
    "coreml": ("CoreMLExecutionProvider", {"ModelFormat": "MLProgram"}),
}
_REMEDIES = {
    "cuda": "CUDA needs an NVIDIA GPU, its libraries, and onnxruntime-gpu in place of onnxruntime.",
    "coreml": "CoreML needs macOS.",
}
FATAL_ONLY = 4


def provider_for(device: str) -> tuple[str, dict[str, str]]:
    if not re.fullmatch(r"cpu|coreml|cuda(:[0-9]{1,3})?", device):
        raise InputError(f"An ONNX model has no device {device!r}. Give device=cpu, cuda, cuda:N or coreml.")
    kind, _, index = device.partition(":")
    name, options = _PROVIDERS[kind]
    if name not in onnxruntime.get_available_providers():
        raise _missing(device, f"this onnxruntime has no {name}")
    return name, options | ({"device_id": index} if index else {})


def open_session(path: Path, threads: int, device: str) -> Any:
    name, options = provider_for(device)
    onnxruntime.disable_telemetry_events()
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads
    settings.inter_op_num_threads = 1
    # Idle workers would otherwise spin on the cores that control and the cameras need.
    settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # The second call would reserve all the working memory once more, for no gain in speed.
    settings.enable_mem_pattern = False
    settings.log_severity_level = FATAL_ONLY
    try:
        session = onnxruntime.InferenceSession(path, settings, [(name, options)], enable_fallback=False)
    except Exception as error:
        where = "" if device == CPU else f" on device={device}"
        raise InputError(
            f"Cannot load {path}{where}: {str(error).strip()} Copy or export it again; "
            "if it is newer than onnxruntime, upgrade that."
        ) from None
    # A provider whose libraries do not load is dropped with only a warning.
    if name not in session.get_providers():
        raise _missing(device, f"{name} did not start")
    session.disable_fallback()
    # Loading copies the weights several times, and glibc would keep the freed copies: 80 MB for ACT.
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
    return session


def _missing(device: str, cause: str) -> InputError:
    return InputError(
        f"Cannot use device={device}: {cause}. {_REMEDIES[device.partition(':')[0]]} "
        "To use the CPU, leave out the option `device`."
    )

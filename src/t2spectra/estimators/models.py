"""Finding and opening models: ONNX files with their card as metadata."""

import hashlib
import json
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import onnxruntime

from t2spectra.core.errors import InputError
from t2spectra.core.versions import stored_version
from t2spectra.estimators.card import CARD_KEY, Card
from t2spectra.simulation.schema import checked

SHIPPED = Path(__file__).parent.parent / "models"
LARGEST_MODEL_BYTES = 2**30


@dataclass(frozen=True, eq=False)
class Model:
    card: Card
    sha256: str
    session: onnxruntime.InferenceSession


def shipped_models() -> dict[str, Path]:
    return {path.stem: path for path in sorted(SHIPPED.glob("*.onnx"))}


def load_model(name_or_path: str | Path, device: str = "cpu") -> Model:
    path = shipped_models().get(str(name_or_path).lower(), Path(name_or_path))
    if not path.is_file():
        raise InputError(f"The model {name_or_path} is neither a file nor one of: {', '.join(shipped_models())}.")
    status = path.stat()
    if status.st_size > LARGEST_MODEL_BYTES:
        raise InputError(f"{path} is over 1 GiB, the limit for a model. Give a file that `t2spectra train` wrote.")
    return _open(path.resolve(), status.st_mtime_ns, device)


@lru_cache(maxsize=8)
def _open(path: Path, _modified: int, device: str) -> Model:
    provider = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}[device]
    if provider not in onnxruntime.get_available_providers():
        raise InputError(_NO_GPU.format("this ONNX Runtime is built for the CPU alone"))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # chunks run side by side instead, which is faster
    options.log_severity_level = 4
    content = path.read_bytes()
    try:
        # TF32, the default on recent GPUs, has too few digits to agree with the CPU.
        providers = [(provider, {"use_tf32": 0} if device == "cuda" else {})]
        session = onnxruntime.InferenceSession(content, options, providers=providers)
        card = json.loads(session.get_modelmeta().custom_metadata_map[CARD_KEY])
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise InputError(f"{path} is not a t2spectra model. Give a file that `t2spectra train` wrote.") from error
    if session.get_providers()[0] != provider:  # it falls back to the CPU by itself
        raise InputError(_NO_GPU.format("ONNX Runtime found no usable GPU"))
    stored_version(card, "model", path)
    return Model(checked(card, Card, path), hashlib.sha256(content).hexdigest(), session)


_NO_GPU = (
    "The device 'cuda' was asked for, but {}. Use --device cpu or, with an NVIDIA GPU and CUDA, run: "
    "pip uninstall onnxruntime && pip install onnxruntime-gpu"
)

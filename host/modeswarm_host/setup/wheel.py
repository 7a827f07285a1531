"""Packs the gateway's program as a wheel, from the files that this host runs. It needs no compiler and no network."""

import base64
import hashlib
import io
import zipfile
from importlib import metadata

from modeswarm_edge.kernels.loading import BUILT, PACKAGE, source_digest
from modeswarm_edge.protocol.version import VERSION

NAME = f"modeswarm-{VERSION}-py3-none-any.whl"
_INFO = f"modeswarm-{VERSION}.dist-info"
_PIS = "aarch64", "armv7", "armv6"


def has_kernels_for_pis() -> bool:
    """Return whether the kernels for ARM are built. A checkout has at first only those of its own machine."""
    return all(any(BUILT.glob(f"{target}.{source_digest()}.*.so")) for target in _PIS)


def gateway_wheel() -> bytes:
    paths = (path for path in sorted(PACKAGE.rglob("*")) if path.is_file() and "__pycache__" not in path.parts)
    files = {path.relative_to(PACKAGE.parent).as_posix(): path.read_bytes() for path in paths}
    own = metadata.metadata("modeswarm")
    # Only a gateway without compiled kernels must always have numba.
    needs = [each for each in own.get_all("Requires-Dist", []) if ";" in each or not each.startswith("numba")]
    needs = needs if has_kernels_for_pis() else own.get_all("Requires-Dist", [])
    lines = [f"{key}: {own[key]}" for key in ("Metadata-Version", "Name", "Summary", "Requires-Python")]
    lines += [f"Version: {VERSION}", *(f"Provides-Extra: {each}" for each in own.get_all("Provides-Extra", []))]
    texts = {
        "METADATA": "\n".join([*lines, *(f"Requires-Dist: {each}" for each in needs)]),
        "WHEEL": "Wheel-Version: 1.0\nGenerator: modeswarm\nRoot-Is-Purelib: true\nTag: py3-none-any",
        "entry_points.txt": "[console_scripts]\nmodeswarm-edge = modeswarm_edge.cli:main",
    }
    files |= {f"{_INFO}/{name}": f"{text}\n".encode() for name, text in texts.items()}
    record = "".join(f"{name},sha256={_digest(content)},{len(content)}\n" for name, content in files.items())
    files[f"{_INFO}/RECORD"] = f"{record}{_INFO}/RECORD,,\n".encode()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as wheel:
        for name, content in files.items():
            wheel.writestr(name, content)
    return packed.getvalue()


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")

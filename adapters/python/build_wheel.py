"""Packs a folder that holds the built package into a wheel: build_wheel.py FOLDER OUT_FOLDER VERSION PLATFORM..."""

import base64
import hashlib
import os
import sys
import zipfile
from pathlib import Path

PYTHON_TAG = "cp310-abi3"
METADATA = """\
Metadata-Version: 2.1
Name: shmetrics
Version: {version}
Summary: Share prometheus_client's metrics among all the processes of a server
Requires-Python: >=3.10
Requires-Dist: prometheus_client>=0.16,<1
"""
WHEEL = """\
Wheel-Version: 1.0
Generator: shmetrics
Root-Is-Purelib: false
"""
ENTRY_POINTS = """\
[console_scripts]
shmetrics-run = shmetrics._commands:run
privileged = shmetrics._commands:privileged
"""


def info_files(version: str, platforms: list[str]) -> dict[str, str]:
    return {
        "METADATA": METADATA.format(version=version),
        "WHEEL": WHEEL + "".join(f"Tag: {PYTHON_TAG}-{platform}\n" for platform in platforms),
        "entry_points.txt": ENTRY_POINTS,
    }


def record_line(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(content)}\n"


def main(folder: Path, out: Path, version: str, platforms: list[str]) -> None:
    info = f"shmetrics-{version}.dist-info"
    paths = [path for path in sorted(folder.rglob("*")) if path.is_file() and "__pycache__" not in path.parts]
    files = {str(path.relative_to(folder)): path.read_bytes() for path in paths}
    files |= {f"{info}/{name}": text.encode() for name, text in info_files(version, platforms).items()}
    record = "".join(record_line(name, content) for name, content in files.items()) + f"{info}/RECORD,,\n"
    files[f"{info}/RECORD"] = record.encode()

    wheel_path = out / f"shmetrics-{version}-{PYTHON_TAG}-{'.'.join(platforms)}.whl"
    with zipfile.ZipFile(wheel_path, "w") as wheel:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o100755 if os.access(folder / name, os.X_OK) else 0o100644) << 16
            wheel.writestr(entry, content, zipfile.ZIP_DEFLATED, compresslevel=1)
    print(wheel_path)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3], sys.argv[4:])

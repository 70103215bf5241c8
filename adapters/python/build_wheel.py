"""Packs a folder that holds the built package into a wheel: build_wheel.py FOLDER OUT_FOLDER."""

import base64
import hashlib
import os
import platform
import sys
import zipfile
from pathlib import Path

VERSION = "0.1.0"
TAG = f"cp310-abi3-linux_{platform.machine()}"
INFO = f"shmetrics-{VERSION}.dist-info"
INFO_FILES = {
    "METADATA": f"""\
Metadata-Version: 2.1
Name: shmetrics
Version: {VERSION}
Summary: Share prometheus_client's metrics among all the processes of a server
Requires-Python: >=3.10
Requires-Dist: prometheus_client>=0.16,<1
""",
    "WHEEL": f"""\
Wheel-Version: 1.0
Generator: shmetrics
Root-Is-Purelib: false
Tag: {TAG}
""",
    "entry_points.txt": """\
[console_scripts]
shmetrics-run = shmetrics._commands:run
privileged = shmetrics._commands:privileged
""",
}


def record_line(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(content)}\n"


def main(folder: Path, out: Path) -> None:
    paths = [path for path in sorted(folder.rglob("*")) if path.is_file() and "__pycache__" not in path.parts]
    files = {str(path.relative_to(folder)): path.read_bytes() for path in paths}
    files |= {f"{INFO}/{name}": text.encode() for name, text in INFO_FILES.items()}
    record = "".join(record_line(name, content) for name, content in files.items()) + f"{INFO}/RECORD,,\n"
    files[f"{INFO}/RECORD"] = record.encode()

    wheel_path = out / f"shmetrics-{VERSION}-{TAG}.whl"
    with zipfile.ZipFile(wheel_path, "w") as wheel:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o100755 if os.access(folder / name, os.X_OK) else 0o100644) << 16
            wheel.writestr(entry, content, zipfile.ZIP_DEFLATED, compresslevel=1)
    print(wheel_path)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))

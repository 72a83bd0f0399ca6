"""`horolab minkowski`: build MinkowskiEngine's PyPI release for the CPU, once, and install it."""

import base64
import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from importlib.metadata import version
from pathlib import Path

from datamodules.cache import cached
from datamodules.loaders import usable_cores
from heads._support.errors import InputError

RELEASE = "0.5.4"


def main(*, jobs: int | None = None) -> None:
    """Build MinkowskiEngine for the CPU and install it into this environment.

        horolab minkowski --jobs 2

    The wheel is kept in the user's cache, so only the first call for a Python and a torch compiles.

    Args:
        jobs: Files compiled at a time. By default one per core, and at most four, to spare memory.
    """
    if jobs is not None and jobs < 1:
        raise InputError(f"--jobs is {jobs}; it must be at least 1.")
    if missing := missing_packages():
        raise InputError(
            f"MinkowskiEngine needs {' and '.join(missing.values())}.\n"
            f"On Debian or Ubuntu: sudo apt-get install {' '.join(missing)}"
        )
    name = f"minkowski-{RELEASE}-torch{version('torch')}-{sys.implementation.cache_tag}"
    name += f"-{sysconfig.get_platform()}"
    folder = cached(name, lambda folder: build_wheel(folder, jobs or min(usable_cores(), 4)))
    (wheel,) = folder.glob("*.whl")
    _python("-m", "pip", "install", "--quiet", "--no-index", "--no-deps", "--force-reinstall", str(wheel))
    _python("-c", "import MinkowskiEngine")
    print(f"Installed MinkowskiEngine {RELEASE} from {wheel}.")


def missing_packages() -> dict[str, str]:
    """What the build lacks, by the name of its Debian package."""
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    if not shutil.which(compiler[0]):
        return {"g++": f"a C++ compiler ({compiler[0]} was not found)"}
    probes = {
        "python3-dev": ("Python's headers", "patchlevel.h", f"-I{sysconfig.get_path('include')}"),
        "libopenblas-dev": ("OpenBLAS with its headers", "cblas.h", "-lopenblas"),
    }
    missing = {}
    with tempfile.TemporaryDirectory() as scratch:
        for package, (description, header, flag) in probes.items():
            command = [*compiler, "-x", "c++", "-", "-o", f"{scratch}/probe", flag]
            program = f"#include <{header}>\nint main() {{}}\n"
            if subprocess.run(command, input=program, text=True, capture_output=True).returncode:
                missing[package] = description
    return missing


def build_wheel(folder: Path, jobs: int) -> None:
    print(f"Compiling MinkowskiEngine {RELEASE}: about 12 minutes of one core, in {jobs} job(s).", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        # Its setup.py runs `pip uninstall` with the first pip on the path, whatever environment owns it.
        idle_pip = Path(scratch, "pip")
        idle_pip.write_text("#!/bin/sh\n")
        idle_pip.chmod(0o755)
        _python(
            *("-m", "pip", "wheel", f"MinkowskiEngine=={RELEASE}", "--wheel-dir", str(folder), "--no-deps"),
            # The build must see this torch, and pip's own cache would not tell one torch from another.
            *("--use-pep517", "--no-build-isolation", "--no-cache-dir"),
            "--config-settings=--global-option=--cpu_only --blas=openblas",
            PATH=os.pathsep.join([scratch, sysconfig.get_path("scripts"), *os.get_exec_path()]),
            MAX_JOBS=str(jobs),
            CPPFLAGS=f"{os.environ.get('CPPFLAGS', '')} -g0",
        )
    (wheel,) = folder.glob("*.whl")
    mend_imports(wheel)


def mend_imports(wheel: Path) -> None:
    """Import ``Sequence`` from where Python 3.10 and later keep it."""
    with zipfile.ZipFile(wheel) as archive:
        entries = archive.infolist()
        files = {entry.filename: archive.read(entry) for entry in entries}
    (record,) = (name for name in files if name.endswith(".dist-info/RECORD"))
    for name in [name for name in files if name.endswith(".py")]:
        source = files[name]
        files[name] = source.replace(
            b"from collections import Sequence, ",
            b"from collections import Sequence\nfrom collections import ",
        ).replace(b"from collections import Sequence", b"from collections.abc import Sequence")
        files[record] = files[record].replace(_record_line(name, source), _record_line(name, files[name]))
    with zipfile.ZipFile(wheel, "w") as archive:
        for entry in entries:
            archive.writestr(entry, files[entry.filename])


def _record_line(name: str, content: bytes) -> bytes:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(content)}".encode()


def _python(*arguments: str, **environment: str) -> None:
    command = [sys.executable, *arguments]
    if subprocess.run(command, env=os.environ | environment).returncode:
        raise InputError(
            f"`{shlex.join(command)}` failed; its output is above.\n"
            "The default engine, `torch`, needs no build and takes the same checkpoints."
        )

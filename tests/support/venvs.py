"""Other projects' programs, each in a venv of its own, since they pin much."""

import fcntl
import hashlib
import subprocess
import sys

import platformdirs


def cached_venv(name, packages, then=None):
    """Its folder. It is kept between runs, since it takes a while to install. `then` is given a new one."""
    key = hashlib.sha256(repr([packages, sys.version]).encode()).hexdigest()[:12]
    folder = platformdirs.user_cache_path("stackroll-tests") / f"{name}-{key}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Or a second test process would clear what the first is installing.
        if not (installed := folder / "installed").exists():
            subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
            subprocess.run([folder / "bin/python", "-m", "pip", "install", "-q", *packages], check=True)
            if then:
                then(folder)
            installed.touch()
    return folder

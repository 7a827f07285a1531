"""Reads and writes the files of a set-up, with the owners and modes that each program needs."""

import json
import os
import secrets
import shutil
import subprocess
import tempfile
from pathlib import Path

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal

PRIVATE, PUBLIC = 0o600, 0o644


def as_toml(text: object) -> str:
    return json.dumps(str(text), ensure_ascii=False)


def broker_section(url: str, user: str, authority: Path | str) -> str:
    return f"[broker]\nurl = {as_toml(url)}\nusername = {as_toml(user)}\nca_file = {as_toml(authority)}\n"


def password_program() -> str:
    if not (program := shutil.which("mosquitto_passwd")):
        raise Refusal("mosquitto_passwd is not installed; run this on the broker's machine, after installing mosquitto")
    return program


def new_login(folder: Path, user: str) -> str:
    """Give the user a new password, and return it as a line of an environment file.

    The password is never a program's argument, which others could read.
    """
    password, path = secrets.token_urlsafe(18), folder / "passwords"
    with tempfile.TemporaryDirectory() as scratch:
        write(line := Path(scratch, "login"), f"{user}:{password}\n".encode(), PRIVATE)
        subprocess.run([password_program(), "-U", line], check=True)
        others = [each for each in read(path).splitlines(keepends=True) if not each.startswith(f"{user}:".encode())]
        write(path, b"".join([*others, read(line)]), PRIVATE, path.stat().st_uid)
    return f"{config.PASSWORD_VARIABLE}={password}\n"


def read(path: Path) -> bytes:
    return path.read_bytes() if path.exists() else b""


def write(path: Path, content: bytes, mode: int, owner: str | int | None = None) -> None:
    """Replace the file in one step, so that it is never half written, nor readable by others on the way."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent)
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
        os.chmod(draft, mode)
        if owner is not None:
            shutil.chown(draft, owner)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)

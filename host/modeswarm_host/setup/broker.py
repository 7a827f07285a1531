"""The files of mosquitto, the host and each gateway, with the owners and modes that each program needs."""

import json
import os
import re
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from modeswarm_edge import config
from modeswarm_edge.config import TOKEN_VARIABLE
from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol import topics
from modeswarm_host.setup import acl, certificates, neighbours

_PRIVATE, _PUBLIC = 0o600, 0o644
_GATEWAY_FOLDER = "/etc/modeswarm"
_DEFAULT_LISTENER_ENDS = (
    "That closes the open port 1883 that mosquitto has on localhost while no listener is set. If a program uses it,\n"
    'first see "A broker that is in use" in docs/raspberry-pi.md.\n'
)
CONF = """\
listener {listener}
certfile {folder}/server.crt
keyfile {folder}/server.key
allow_anonymous false
password_file {folder}/passwords
acl_file {folder}/acl

# With the default of 1,000, a large fleet's retained snapshots are silently dropped on their way to the host.
max_queued_messages 200000
"""
# It holds for every listener, so a broker that has other clients does not get it.
SIZE_LIMIT = "# No snapshot or model exceeds 64 KB.\nmax_packet_size 70000\n"


def set_up(mosquitto: Path, names: list[str], port: int, bind: str, user: str, out: Path) -> str:
    """mosquitto becomes `user` before it reads its key and its passwords, so those must be that user's."""
    for name in [*names, *filter(None, [bind])]:
        if not certificates.as_address(name) and not re.fullmatch(r"[A-Za-z0-9]([A-Za-z0-9.-]{0,251})", name):
            raise Refusal(f"{name!r} is no host name or address; write one such as broker.example")
    _password_program()
    mosquitto, out = mosquitto.absolute(), out.absolute()
    conf_path = mosquitto / "conf.d/modeswarm.conf"
    before, after = neighbours.other_settings(mosquitto, conf_path)
    is_first_run, is_shared = not conf_path.exists(), neighbours.is_shared(before + after)
    if is_first_run:
        neighbours.refuse_conflicts(before, after, port)
    folder = _own_folder(mosquitto)
    for each in (folder, conf_path.parent, out):
        each.mkdir(parents=True, exist_ok=True)
        each.chmod(0o755)
    try:
        _write(folder / "passwords", _read(folder / "passwords"), _PRIVATE, user)
    except LookupError as error:
        raise Refusal(f'there is no user "{user}"; install mosquitto, or name its user with --user') from error
    _write(folder / "acl", _read(folder / "acl") or acl.FOR_ALL.encode(), _PRIVATE, user)
    if not (folder / "ca.key").exists():
        authority, key = certificates.new_authority()
        _write(folder / "ca.crt", authority, _PUBLIC)
        _write(folder / "ca.key", key, _PRIVATE)
    server, key = certificates.new_server(names, _read(folder / "ca.crt"), _read(folder / "ca.key"))
    _write(folder / "server.crt", server, _PUBLIC)
    _write(folder / "server.key", key, _PRIVATE, user)
    url = f"mqtts://{f'[{names[0]}]' if ':' in names[0] else names[0]}:{port}"
    _write(folder / "url", url.encode(), _PUBLIC)
    conf = CONF.format(listener=f"{port} {bind}".strip(), folder=folder)
    _write(conf_path, (conf if is_shared else conf + SIZE_LIMIT).encode(), _PUBLIC)

    _write(out / "ca.crt", _read(folder / "ca.crt"), _PUBLIC)
    if not (out / "host.toml").exists():
        _write(out / "host.toml", _broker_section(url, topics.HOST, out / "ca.crt").encode(), _PUBLIC)
    has_login = f"\n{topics.HOST}:".encode() in b"\n" + _read(folder / "passwords")
    if not has_login or not (out / "host-secret").exists():
        secret = _new_login(folder, topics.HOST) + f"{TOKEN_VARIABLE}={secrets.token_urlsafe(18)}\n"
        _write(out / "host-secret", secret.encode(), _PRIVATE)
    return (
        f"The broker is {url}; start it with `systemctl restart mosquitto`.\n"
        f"{_DEFAULT_LISTENER_ENDS if is_first_run and not is_shared else ''}"
        f"The host's config is {out / 'host.toml'}. Its password and the page's token are in {out / 'host-secret'}."
    )


def enrol(mosquitto: Path, gateway: str, group: str, source: str, devices: Sequence[str], out: Path) -> str:
    folder = mosquitto / "modeswarm"
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}", gateway):
        raise Refusal(f"{gateway!r} cannot be a login; use letters, digits and -")
    topics.level(group)  # checks the name
    if not (folder / "url").exists():
        raise Refusal(f"{folder} has no set-up; run `modeswarm setup-broker` first, or name it with --mosquitto")
    if out.exists() and any(out.iterdir()):
        raise Refusal(f"{out} is not empty; name a new folder with --out")
    rules = acl.with_gateway(_read(folder / "acl").decode(), gateway, group, devices)
    out.mkdir(parents=True, exist_ok=True)
    _write(folder / "acl", rules.encode(), _PRIVATE, (folder / "acl").stat().st_uid)
    _write(out / "secret", _new_login(folder, gateway).encode(), _PRIVATE)
    _write(out / "ca.crt", _read(folder / "ca.crt"), _PUBLIC)
    _write(out / "ca.der", certificates.as_der(_read(folder / "ca.crt")), _PUBLIC)
    settings = f"id = {_toml(gateway)}\ngroup = {_toml(group)}\n\n[source]\naddress = {_toml(source)}\n\n"
    settings += _broker_section(_read(folder / "url").decode(), gateway, f"{_GATEWAY_FOLDER}/ca.crt")
    _write(out / "edge.toml", settings.encode(), _PUBLIC)
    return f"Run `systemctl reload mosquitto`, and copy the files of {out} to {_GATEWAY_FOLDER} on the gateway."


def _own_folder(mosquitto: Path) -> Path:
    """It lies in certs/, because Ubuntu's AppArmor profile lets mosquitto read there. `modeswarm` links to it."""
    folder, link = mosquitto / "certs/modeswarm", mosquitto / "modeswarm"
    if not link.is_symlink():
        if not folder.parent.exists():
            folder.parent.mkdir(parents=True)
            folder.parent.chmod(0o755)
        if link.exists():
            link.rename(folder)
        link.symlink_to("certs/modeswarm")
    return link.resolve()


def _toml(text: object) -> str:
    return json.dumps(str(text), ensure_ascii=False)


def _broker_section(url: str, user: str, authority: Path | str) -> str:
    return f"[broker]\nurl = {_toml(url)}\nusername = {_toml(user)}\nca_file = {_toml(authority)}\n"


def _password_program() -> str:
    if not (program := shutil.which("mosquitto_passwd")):
        raise Refusal("mosquitto_passwd is not installed; run this on the broker's machine, after installing mosquitto")
    return program


def _new_login(folder: Path, user: str) -> str:
    """Returns the password as a line of an environment file. It is never an argument, which others could read."""
    password, path = secrets.token_urlsafe(18), folder / "passwords"
    with tempfile.TemporaryDirectory() as scratch:
        _write(line := Path(scratch, "login"), f"{user}:{password}\n".encode(), _PRIVATE)
        subprocess.run([_password_program(), "-U", line], check=True)
        others = [each for each in _read(path).splitlines(keepends=True) if not each.startswith(f"{user}:".encode())]
        _write(path, b"".join([*others, _read(line)]), _PRIVATE, path.stat().st_uid)
    return f"{config.PASSWORD_VARIABLE}={password}\n"


def _read(path: Path) -> bytes:
    return path.read_bytes() if path.exists() else b""


def _write(path: Path, content: bytes, mode: int, owner: str | int | None = None) -> None:
    """It is never half written, nor readable by others on the way."""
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

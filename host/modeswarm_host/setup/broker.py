"""Writes the settings of mosquitto and of the host, with TLS and logins."""

import re
import secrets
from pathlib import Path

from modeswarm_edge.config import TOKEN_VARIABLE
from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol import topics
from modeswarm_host.setup import acl, certificates, neighbours
from modeswarm_host.setup.files import PRIVATE, PUBLIC, broker_section, new_login, password_program, read, write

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
    """Write the files, and return what to do next. mosquitto reads its key and its passwords as `user`."""
    for name in [*names, *filter(None, [bind])]:
        if not certificates.as_address(name) and not re.fullmatch(r"[A-Za-z0-9]([A-Za-z0-9.-]{0,251})", name):
            raise Refusal(f"{name!r} is no host name or address; write one such as broker.example")
    password_program()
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
        write(folder / "passwords", read(folder / "passwords"), PRIVATE, user)
    except LookupError as error:
        raise Refusal(f'there is no user "{user}"; install mosquitto, or name its user with --user') from error
    write(folder / "acl", read(folder / "acl") or acl.FOR_ALL.encode(), PRIVATE, user)
    if not (folder / "ca.key").exists():
        authority, key = certificates.new_authority()
        write(folder / "ca.crt", authority, PUBLIC)
        write(folder / "ca.key", key, PRIVATE)
    server, key = certificates.new_server(names, read(folder / "ca.crt"), read(folder / "ca.key"))
    write(folder / "server.crt", server, PUBLIC)
    write(folder / "server.key", key, PRIVATE, user)
    url = f"mqtts://{f'[{names[0]}]' if ':' in names[0] else names[0]}:{port}"
    write(folder / "url", url.encode(), PUBLIC)
    conf = CONF.format(listener=f"{port} {bind}".strip(), folder=folder)
    write(conf_path, (conf if is_shared else conf + SIZE_LIMIT).encode(), PUBLIC)

    write(out / "ca.crt", read(folder / "ca.crt"), PUBLIC)
    if not (out / "host.toml").exists():
        write(out / "host.toml", broker_section(url, topics.HOST, out / "ca.crt").encode(), PUBLIC)
    has_login = f"\n{topics.HOST}:".encode() in b"\n" + read(folder / "passwords")
    if not has_login or not (out / "host-secret").exists():
        secret = new_login(folder, topics.HOST) + f"{TOKEN_VARIABLE}={secrets.token_urlsafe(18)}\n"
        write(out / "host-secret", secret.encode(), PRIVATE)
    return (
        f"The broker is {url}; start it with `systemctl restart mosquitto`.\n"
        f"{_DEFAULT_LISTENER_ENDS if is_first_run and not is_shared else ''}"
        f"The host's config is {out / 'host.toml'}. Its password and the page's token are in {out / 'host-secret'}."
    )


def _own_folder(mosquitto: Path) -> Path:
    """Return our folder in certs/, where Ubuntu's AppArmor lets mosquitto read, and link `modeswarm` to it."""
    folder, link = mosquitto / "certs/modeswarm", mosquitto / "modeswarm"
    if not link.is_symlink():
        if not folder.parent.exists():
            folder.parent.mkdir(parents=True)
            folder.parent.chmod(0o755)
        if link.exists():
            link.rename(folder)
        link.symlink_to("certs/modeswarm")
    return link.resolve()

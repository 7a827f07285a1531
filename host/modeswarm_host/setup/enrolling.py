"""Gives gateways their logins, and writes for each a folder with all that its Pi needs."""

import re
import shlex
import shutil
import subprocess
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol import topics
from modeswarm_host.setup import acl, certificates, wheel
from modeswarm_host.setup.files import PRIVATE, PUBLIC, as_toml, broker_section, new_login, read, write

SYSTEM_MOSQUITTO = Path("/etc/mosquitto")
_EXTRAS = {"modbus": "modbus", "opc.tcp": "opcua", "sparkplug": "sparkplug"}  # by the start of a source's address


@dataclass(frozen=True)
class Wishes:
    """Holds the options of `enrol`. If none is given, a gateway that has a folder keeps its settings."""

    group: str | None = None
    source: str | None = None
    devices: Sequence[str] = ()
    readings: bool = False


def enrol(mosquitto: Path, folders: Mapping[str, Path], wishes: Wishes) -> str:
    """Write each gateway's folder, and return what to do next. A folder from an earlier call keeps its login."""
    own = mosquitto / "modeswarm"
    topics.level(wishes.group or "default")  # checks the name
    if not (own / "url").exists():
        raise Refusal(f"{own} has no set-up; run `modeswarm setup-broker` first, or name it with --mosquitto")
    if _is_file(source := wishes.source or "") and not re.fullmatch(r'/[^\n"%\\:]+', source):
        raise Refusal(f"{source!r} cannot be followed; give the file's whole path on the Pi, such as /var/log/pump.csv")
    for gateway, folder in folders.items():
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}", gateway):
            raise Refusal(f"{gateway!r} cannot be a login; use letters, digits and -")
        if folder.exists() and any(folder.iterdir()) and _settings_in(folder).get("id") != gateway:
            raise Refusal(f"{folder} is not empty; name a new folder with --out")
    program = wheel.gateway_wheel()
    for gateway, folder in folders.items():
        folder.mkdir(parents=True, exist_ok=True)
        if not _settings_in(folder) or wishes != Wishes():
            _write_settings(own, gateway, folder, wishes)
        if not (folder / "secret").exists() or f"\n{gateway}:".encode() not in b"\n" + read(own / "passwords"):
            write(folder / "secret", new_login(own, gateway).encode(), PRIVATE)
        _write_program(own, folder, program)
    lines = [f"Copy each folder to its Pi, and there run `sudo sh {next(iter(folders))}/install.sh`."]
    lines += [f"  {folder}" for folder in folders.values()]
    if not _reload(mosquitto):
        lines.insert(0, "Run `systemctl reload mosquitto`, so that the broker knows the new logins.")
    if not wishes.devices and re.match(r"sparkplug|mqtts?://.*/[+#]", source):
        lines.append("If this source has several devices, enrol again with `--device +`, or the broker ignores them.")
    if not wheel.has_kernels_for_pis():
        lines.append("This wheel needs a 64-bit system. For a 32-bit one, run `make kernels`, and enrol again.")
    return "\n".join(lines)


def _is_file(source: str) -> bool:
    return bool(source) and "://" not in source and not source.startswith("/dev/")


def _settings_in(folder: Path) -> dict:
    try:
        return tomllib.loads(read(folder / "edge.toml").decode())
    except ValueError as error:
        raise Refusal(f"{folder / 'edge.toml'} cannot be read: {error}") from error


def _write_settings(own: Path, gateway: str, folder: Path, wishes: Wishes) -> None:
    """Write the config and the access rules. An option that is not given stays, and the earlier config is kept."""
    before = _settings_in(folder)
    group = wishes.group or before.get("group", "default")
    source = wishes.source or before.get("source", {}).get("address", "/dev/ttyUSB0")
    text = f"id = {as_toml(gateway)}\ngroup = {as_toml(group)}\n\n[source]\naddress = {as_toml(source)}\n"
    text += "follow = true\n\n" if _is_file(source) else "\n"
    if wishes.readings or before.get("publish", {}).get("readings"):
        text += "[publish]\nreadings = true\n\n"
    text += broker_section(read(own / "url").decode(), gateway, "/etc/modeswarm/ca.crt")
    if before and tomllib.loads(text) != before:
        (folder / "edge.toml").replace(folder / "edge.toml.old")
    write(folder / "edge.toml", text.encode(), PUBLIC)
    if wishes.devices or wishes.group or not before:
        rules = acl.with_gateway(read(own / "acl").decode(), gateway, group, wishes.devices)
        write(own / "acl", rules.encode(), PRIVATE, (own / "acl").stat().st_uid)


def _write_program(own: Path, folder: Path, program: bytes) -> None:
    settings = _settings_in(folder)
    addresses = [each.get("address", "") for each in (settings.get("source", {}), *settings.get("sources", ()))]
    extras = sorted({extra for start, extra in _EXTRAS.items() for each in addresses if each.startswith(start)})
    options = {"EXTRAS": f"[{','.join(extras)}]" if extras else "", "FOLLOWED": "\n".join(filter(_is_file, addresses))}
    for earlier in folder.glob("modeswarm-*.whl"):
        earlier.unlink()
    files = {
        wheel.NAME: program,
        "ca.crt": read(own / "ca.crt"),
        "ca.der": certificates.as_der(read(own / "ca.crt")),
        "modeswarm-edge.service": read(Path(__file__).with_name("modeswarm-edge.service")),
        "follow.sh": read(Path(__file__).with_name("follow.sh")),
        "install.conf": "".join(f"{name}={shlex.quote(value)}\n" for name, value in options.items()).encode(),
    }
    for name, content in files.items():
        write(folder / name, content, PUBLIC)
    write(folder / "install.sh", read(Path(__file__).with_name("install.sh")), 0o755)


def _reload(mosquitto: Path) -> bool:
    """Have the system's own broker read its logins again, and return whether it did."""
    if mosquitto != SYSTEM_MOSQUITTO or not (systemctl := shutil.which("systemctl")):
        return False
    return not subprocess.run([systemctl, "reload", "mosquitto"], capture_output=True, check=False).returncode

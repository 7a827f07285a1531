"""Checks that our settings can stand beside those that mosquitto already has."""

from dataclasses import dataclass
from pathlib import Path

from modeswarm_edge.errors import Refusal

_LISTENERS = "listener", "port", "bind_address"
_LOGINS = "password_file", "acl_file", "psk_file", "allow_anonymous", "plugin", "auth_plugin"


@dataclass(frozen=True)
class Setting:
    path: Path
    key: str
    value: str

    def __str__(self) -> str:
        return f"`{self.key} {self.value}` in {self.path}"


def other_settings(mosquitto: Path, ours: Path) -> tuple[list[Setting], list[Setting]]:
    """Return the settings that mosquitto reads before our file, and those that it reads after it."""
    own_place = Setting(ours, "", "")
    main = _settings_in(mosquitto / "mosquitto.conf") or [Setting(ours, "include_dir", str(ours.parent))]
    settings: list[Setting] = []
    for each in main:
        if each.key != "include_dir":
            settings.append(each)
            continue
        folder = Path(each.value).resolve()
        paths = {*folder.glob("*.conf"), *([ours.resolve()] if folder == ours.parent.resolve() else [])}
        for path in sorted(paths, key=lambda path: path.name.upper()):
            settings += [own_place] if path == ours.resolve() else _settings_in(path)
    place = settings.index(own_place) if own_place in settings else len(settings)
    return settings[:place], settings[place + 1 :]


def is_shared(settings: list[Setting]) -> bool:
    return any(each.key in _LISTENERS + _LOGINS for each in settings)


def refuse_conflicts(before: list[Setting], after: list[Setting], port: int) -> None:
    """Refuse a port that is taken, and a broker whose other listeners our logins would reach."""
    for each in before + after:
        if each.key in ("listener", "port") and each.value.split()[:1] == [str(port)]:
            raise Refusal(f"nothing was written: the port is taken by {each}; choose another with --port")
    others = [each for each in before + after if each.key in _LISTENERS + _LOGINS]
    if others and not any((each.key, each.value) == ("per_listener_settings", "true") for each in before):
        raise Refusal(
            f"nothing was written: this mosquitto is in use ({others[0]}), and our logins would stop it or lock its "
            "clients out. Put `per_listener_settings true` at the top of mosquitto.conf, and give each listener its "
            "own login settings below it. Then run this again"
        )
    following = next((each for each in after if each in others), None)
    if following and following.key != "listener":
        raise Refusal(f"nothing was written: {following} would apply to our listener; move it below its own listener")


def _settings_in(path: Path) -> list[Setting]:
    lines = path.read_text(errors="replace").splitlines() if path.is_file() else []
    pairs = ([*line.split(maxsplit=1), ""] for line in lines if line.strip() and not line.lstrip().startswith("#"))
    return [Setting(path, key, value.strip()) for key, value, *_ in pairs]

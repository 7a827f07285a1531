"""Real programs on loopback, and the wiring between them, for the tests and the benchmarks."""

import getpass
import json
import os
import select
import shutil
import socket
import socketserver
import subprocess
import sys
import threading
import time
import tty
import urllib.request
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import cycle
from pathlib import Path
from typing import Any, Self

from modeswarm_edge import config
from modeswarm_edge.mqtt.link import Link

ROOT = Path(__file__).resolve().parent.parent
BOARD_ENVIRONMENT = os.environ | {"MICROPYPATH": f"{ROOT}/firmware_py:.frozen", "PYTHONPATH": f"{ROOT}/firmware_py"}
INSTALL = {
    "micropython": "micromamba create -p .programs -c conda-forge micropython",
    "mosquitto_passwd": "sudo apt install mosquitto",
    "node": "sudo apt install npm",
    "nm": "sudo apt install binutils",
    "promtool": "sudo apt install prometheus",
    "systemd-analyze": "sudo apt install systemd",
    "qemu-arm-static": "sudo apt install qemu-user-static",
    "qemu-aarch64-static": "sudo apt install qemu-user-static",
}


class Missing(Exception):
    """A program that `.ci/run` installs."""


class Absent(Exception):
    """Something that a copy of the project may lack for good: the public data, or the git history."""


def find(name: str) -> str:
    folders = [str(Path(sys.executable).parent), os.environ["PATH"], str(ROOT / ".programs/bin"), "/usr/sbin"]
    if found := shutil.which(name, path=os.pathsep.join(folders)):
        return found
    raise Missing(f"{name} is not installed: {INSTALL.get(name, f'sudo apt install {name}')}")


def equipment(script: str) -> Path:
    """One of the Node programs in tools/equipment."""
    if not (ROOT / "tools/equipment/node_modules").is_dir():
        raise Missing("the tests' Node packages are not installed: make .venv/equipment")
    return ROOT / "tools/equipment" / script


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for(look: Callable[[], Any], seconds: float = 60) -> Any:
    """The first true thing that `look` returns."""
    deadline = time.monotonic() + seconds
    while not (found := look()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s")
        time.sleep(0.05)
    return found


def answers(port: int) -> bool:
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
        return True
    return False


class Process:
    """A program that can be killed and started again. Its output goes to `log`."""

    def __init__(self, log: Path, *command: object, **options: Any) -> None:
        self._log, self._options = log, options
        self.command = [find(str(command[0])), *map(str, command[1:])]
        self.start()

    def start(self) -> None:
        with self._log.open("ab") as log:
            self.child = subprocess.Popen(self.command, stdout=log, stderr=log, **self._options)

    def kill(self) -> None:
        self.child.kill()
        self.child.wait()

    def stop(self) -> int:
        self.child.terminate()
        return self.child.wait(30)

    def memory(self, figure: str) -> int:
        """In bytes: VmRSS is the resident size, and VmHWM its peak."""
        status = Path(f"/proc/{self.child.pid}/status").read_text()
        return 1024 * int(status.partition(f"{figure}:")[2].split()[0])

    @property
    def output(self) -> str:
        return self._log.read_text(errors="replace")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()


class Mosquitto(Process):
    def __init__(self, folder: Path, settings: str = "allow_anonymous true") -> None:
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        path = folder / f"mosquitto-{self.port}.conf"
        path.write_text(f"user {getpass.getuser()}\nlistener {self.port} 127.0.0.1\n{settings}\n")
        super().__init__(path.with_suffix(".log"), "mosquitto", "-c", path)

    def start(self) -> None:
        super().start()
        wait_for(lambda: answers(self.port))


class Serve(Process):
    """`modeswarm serve`, with its state in the folder; or `modeswarm demo`."""

    def __init__(
        self, folder: Path, *flags: object, demo: bool = False, program: object = "modeswarm", **options: Any
    ) -> None:
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        command = ["demo", "--no-browser"] if demo else ["serve", "--state", folder / f"host-{self.port}"]
        super().__init__(folder / f"host-{self.port}.log", program, *command, "--port", self.port, *flags, **options)

    def start(self) -> None:
        super().start()
        wait_for(lambda: answers(self.port))

    def read(self, path: str, method: str = "GET", body: object = None) -> bytes:
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, {"Content-Type": "application/json"}, method=method)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=120) as answer:
            return answer.read()

    def ask(self, path: str = "/api/fleet", method: str = "GET", body: object = None) -> Any:
        return json.loads(self.read(path, method, body) or "null")

    def samples(self) -> dict[str, int]:
        return {device["id"]: device["samples"] for device in self.ask()["devices"]}


def board_command(
    recording: Path, ranges: Iterable[Iterable[float]], python: Sequence[object] = (), **settings: Any
) -> list:
    """Runs the firmware on a recording, as fast as it can unless told a `rate`. It needs BOARD_ENVIRONMENT."""
    with recording.open() as file:
        names = file.readline().strip().split(",")
    channels = [(name, "", *map(float, bounds)) for name, bounds in zip(names, ranges, strict=True)]
    given = {"recording": recording, "channels": channels, "rate": 1e6, "state": recording.with_suffix("")} | settings
    recording.with_suffix(".json").write_text(json.dumps(given, default=str))
    return [*(python or [find("micropython")]), ROOT / "tools/board_main.py", recording.with_suffix(".json")]


@contextmanager
def listening(broker: str | config.Broker, *filters: str) -> Iterator[tuple[Link, dict[str, bytes]]]:
    """A connected link, and the latest payload of each topic that it has heard."""
    heard: dict[str, bytes] = {}
    login = config.Broker(broker) if isinstance(broker, str) else broker
    with Link(login, filters, receive=lambda message: heard.update({message.topic: message.payload})) as link:
        wait_for(lambda: link.connected)
        yield link, heard


class Relay(socketserver.ThreadingTCPServer):
    """A way to a server that can be cut or stalled. Like a load balancer, it takes several ports in turn."""

    daemon_threads = True

    def __init__(self, *ports: int) -> None:
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self.url, self._ports, self.cut_until = f"mqtt://127.0.0.1:{self.server_address[1]}", cycle(ports), 0.0
        self.stalled_until = 0.0
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, near: Any, _: object) -> None:
        with suppress(OSError), socket.create_connection(("127.0.0.1", next(self._ports))) as far:
            while time.monotonic() > self.cut_until:
                for ready in select.select([near, far], [], [], 0.2)[0]:
                    if not (data := ready.recv(65536)):
                        return
                    time.sleep(max(0, self.stalled_until - time.monotonic()))
                    (far if ready is near else near).sendall(data)

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class Sensor:
    """A pseudo-terminal behind a stable name, as a USB serial adapter has under /dev/serial/by-id."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.plug()

    def plug(self) -> None:
        self.sending_end, self._port = os.openpty()
        tty.setraw(self._port)
        self.path.unlink(missing_ok=True)
        self.path.symlink_to(os.ttyname(self._port))

    def unplug(self) -> None:
        self.path.unlink()
        self.path.symlink_to(self.path.with_suffix(".gone"))  # the number may go to another terminal
        os.close(self.sending_end)
        os.close(self._port)

    def say(self, text: str) -> None:
        with open(self.sending_end, "w", closefd=False) as line:
            line.write(text)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.unplug()


@contextmanager
def chromium(**options: Any) -> Iterator[Any]:
    """A Playwright page in the system's Chromium."""
    from playwright.sync_api import sync_playwright

    program, quiet = find("chromium"), ["--disable-background-networking", "--disable-component-update"]
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, args=quiet) as browser:
        yield browser.new_page(**options)

"""The routes by which recordings are added to a device's history, listed and removed."""

import shutil
import tempfile
import time
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import ValidationError

from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol import topics
from modeswarm_host.fleet.recordings import LIVE_PART, Reading
from modeswarm_host.forms import ReadingOptions
from modeswarm_host.runtime import previewing
from modeswarm_host.runtime.pumps import simulated_recording
from modeswarm_host.runtime.state import Invalid, NotFound
from modeswarm_host.runtime.uploads import Upload, Uploads
from modeswarm_host.storage.upload_files import suffix_of
from modeswarm_host.views.parts import PartsView
from modeswarm_host.web.asking import TheDevice, TheGroup, TheHost, TheServices, as_invalid, as_json
from modeswarm_host.web.guard import UPLOAD_PATH

_MOST_IN_A_FILE = 100  # devices

routes = APIRouter()


@routes.post(UPLOAD_PATH)
async def upload(
    request: Request,
    services: TheServices,
    group: str,
    name: Annotated[str, Query(max_length=255, description="The file's name.")],
    device: Annotated[str, Query(description="The machine that it is of; by default the name's stem.")] = "",
    preview: Annotated[bool, Query(description="Only say what would be read, and what would come of it.")] = False,
    timezone: Annotated[str, Query(description="Of times that name none; by default the group's.")] = "",
    date_order: str = "",
    window: int | None = None,
    options: Annotated[str, Query(description="Further settings of a config's [source], as a JSON object.")] = "{}",
) -> Response:
    """The body is the file. It adds to the history of a device of the group; both are made if they are new."""
    uploads = services.uploads
    device = device.strip() or Path(name.removesuffix(".gz")).stem
    if services.served and group not in services.served:
        raise Invalid(f"this host serves only {', '.join(services.served)}")
    known = services.host.view.groups.get(group)
    timezone = timezone or (known.knowledge.timezone if known else "")
    uploads.folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=uploads.folder) as scratch:
        file = Path(scratch, "upload" + suffix_of(name))
        with file.open("wb") as copy:
            async for chunk in request.stream():
                copy.write(chunk)
        try:
            reading = Reading.of(timezone or None, date_order or None, window, _options(options))
            given = Upload(group, device, name, reading, file)
            topics.of_device(group, device, topics.SNAPSHOT)  # checks the names
            if preview:
                return as_json(await run_in_threadpool(previewing.preview, given, known))
            await run_in_threadpool(_add, uploads, given)
        except Refusal as error:
            raise Invalid(str(error).replace(str(file), name)) from error
    return as_json({"device": device})


def _options(text: str) -> dict[str, Any]:
    try:
        return ReadingOptions.model_validate_json(text).model_dump(exclude_defaults=True)
    except ValidationError as error:
        [fault, *_] = error.errors()
        raise Refusal(f"options: {'.'.join(map(str, fault['loc']))} {fault['msg']}") from error


def _add(uploads: Uploads, upload: Upload) -> None:
    """A file of several devices becomes a part of each."""
    options, reading = upload.reading.options, upload.reading
    if not (field := options.pop("device_by", None)):
        uploads.add(upload).result()
        return
    devices = previewing.preview(upload, None).devices
    if len(devices) > _MOST_IN_A_FILE:
        raise Refusal(f"{field} names {len(devices)} devices, and a file may have {_MOST_IN_A_FILE}; use a gateway")
    for device in devices:
        topics.level(device)  # checks the name
        own = Reading.of(reading.timezone, reading.date_order, reading.window, options | {"where": {field: device}})
        file = shutil.copy(upload.file, upload.file.with_name(f"own-{upload.file.name}"))
        uploads.add(upload._replace(device=device, reading=own, file=Path(file))).result()


@routes.post("/api/recordings/simulated", status_code=204)
def add_simulated(services: TheServices, group: str) -> None:
    """Add two months of three simulated pumps, to try things on."""
    if services.served and group not in services.served:
        raise Invalid(f"this host serves only {', '.join(services.served)}")
    services.uploads.folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=services.uploads.folder) as scratch, as_invalid():
        topics.level(group)
        for pump in range(3):
            (file := Path(scratch, "upload")).write_text(simulated_recording(pump, time.time()), "utf-8")
            name = f"simulated-pump-{pump + 1}"
            services.uploads.add(Upload(group, name, f"{name}.csv", Reading(), file)).result()


@routes.get(UPLOAD_PATH, response_model=PartsView)
def parts(
    host: TheHost, group: TheGroup, device: Annotated[str, Query(alias="id", description="Only this one's.")] = ""
) -> Response:
    """The parts of the history of each device that has recordings: its files, and its live feed."""
    devices = [device] if device else list(group.parts)
    return as_json(PartsView(host.query(lambda state: state.parts(group.name, devices))))


@routes.delete(UPLOAD_PATH, status_code=204)
def remove_part(services: TheServices, group: TheGroup, name: TheDevice, part: str) -> None:
    """Remove one part of a device's history. A device that has no other is forgotten."""
    host = services.host
    if part not in [each.id for each in host.query(lambda state: state.parts(group.name, [name]))]:
        raise NotFound(f'"{name}" has no part "{part}"; GET {UPLOAD_PATH} lists them')
    if part == LIVE_PART:
        host.command(lambda state: state.forget_devices(group.name, [name], keeps_recordings=True))
    else:
        services.uploads.remove(group.name, name, part).result()

"""Serves the routes by which recordings are added to a device's history, listed and removed."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import ValidationError

from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol import topics
from modeswarm_edge.protocol.roles import Told
from modeswarm_host.core import listing
from modeswarm_host.core import parts as commands
from modeswarm_host.core.state import DiskError, Invalid, NotFound
from modeswarm_host.fleet.recordings import LIVE_PART, Reading
from modeswarm_host.forms import NameEdit, ReadingOptions
from modeswarm_host.pumps import simulated_recording
from modeswarm_host.readings import previewing
from modeswarm_host.readings.placing import told_by
from modeswarm_host.readings.uploads import Upload
from modeswarm_host.scratch import scratch_folder
from modeswarm_host.storage.upload_files import suffix_of
from modeswarm_host.views.parts import PartsView
from modeswarm_host.web.asking import TheDevice, TheGroup, TheHost, TheServices, as_invalid, as_json
from modeswarm_host.web.guard import UPLOAD_PATH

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
    context: Annotated[bool, Query(description="It is no machine, but context for all, as the weather is.")] = False,
    options: Annotated[str, Query(description="Further settings of a config's [source], as a JSON object.")] = "{}",
) -> Response:
    """Add the file in the body to the history of a device of the group. Both are made if they are new."""
    uploads = services.uploads
    device = device.strip() or Path(name.removesuffix(".gz")).stem
    if services.served and group not in services.served:
        raise Invalid(f"this host serves only {', '.join(services.served)}")
    known = services.host.view.groups.get(group)
    timezone = timezone or (known.knowledge.timezone if known else "")
    with _on_the_disk(), scratch_folder(uploads.incoming) as scratch:
        file = Path(scratch, "upload" + suffix_of(name))
        with file.open("wb") as copy:
            async for chunk in request.stream():
                copy.write(chunk)
        try:
            reading = Reading.of(timezone or None, date_order or None, window, _options(options))
            reading = replace(reading.with_told(told_by(known, device) if known else Told()), is_context=context)
            given = Upload(group, device, name, reading, file)
            topics.of_device(group, device, topics.SNAPSHOT)  # checks the names
            if preview:
                return as_json(await run_in_threadpool(previewing.preview, given, services.host.view.groups))
            await run_in_threadpool(uploads.add(given).result)
        except DiskError:
            raise
        except Refusal as error:
            raise Invalid(str(error).replace(str(file), name)) from error
    return as_json({"device": device})


def _options(text: str) -> dict[str, Any]:
    try:
        return ReadingOptions.model_validate_json(text).model_dump(exclude_defaults=True)
    except ValidationError as error:
        [fault, *_] = error.errors()
        raise Refusal(f"options: {'.'.join(map(str, fault['loc']))} {fault['msg']}") from error


@contextmanager
def _on_the_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DiskError(
            f"the host cannot store the file ({error.strerror or error}); free some space, and add it again"
        ) from error


@routes.post("/api/recordings/simulated", status_code=204)
def add_simulated(services: TheServices, group: str) -> None:
    """Add two months of three simulated pumps, to try things on."""
    if services.served and group not in services.served:
        raise Invalid(f"this host serves only {', '.join(services.served)}")
    with _on_the_disk(), scratch_folder(services.uploads.incoming) as scratch, as_invalid():
        topics.level(group)
        for pump in range(3):
            (file := Path(scratch, "upload")).write_text(simulated_recording(pump, time.time()), "utf-8")
            name = f"simulated-pump-{pump + 1}"
            services.uploads.add(Upload(group, name, f"{name}.csv", Reading(), file)).result()


@routes.get(UPLOAD_PATH, response_model=PartsView)
def parts(
    host: TheHost, group: TheGroup, device: Annotated[str, Query(alias="id", description="Only this one's.")] = ""
) -> Response:
    """List the parts of the history of each device that has recordings: its files, and its live feed."""
    devices = [device] if device else list(group.parts)
    return as_json(PartsView(host.query(lambda state: listing.parts(state, group.name, devices))))


@routes.delete(UPLOAD_PATH, status_code=204)
def remove_part(services: TheServices, group: TheGroup, name: TheDevice, part: str) -> None:
    """Remove one part of a device's history. A device that has no other is forgotten."""
    host = services.host
    if part not in [each.id for each in host.query(lambda state: listing.parts(state, group.name, [name]))]:
        raise NotFound(f'"{name}" has no part "{part}"; GET {UPLOAD_PATH} lists them')
    if part == LIVE_PART:
        host.command(lambda state: state.forget_devices(group.name, [name], keeps_recordings=True))
    else:
        services.uploads.remove(group.name, name, part).result()


@routes.put(f"{UPLOAD_PATH}/zone", status_code=204)
def read_in_plant_zone(host: TheHost, group: TheGroup) -> None:
    """Read the group's recordings again, taking the times that name no zone for the plant's."""
    host.command(lambda state: commands.read_in_plant_zone(state, group.name))


@routes.put("/api/device/name", status_code=204)
def rename_device(services: TheServices, group: TheGroup, name: TheDevice, edit: NameEdit) -> None:
    """Rename a device that has only recordings, or move it to another group."""
    target = edit.group or group.name, edit.device
    if services.served and target[0] not in services.served:
        raise Invalid(f"this host serves only {', '.join(services.served)}")
    if services.host.query(lambda state: state.existing(group.name).devices[name].has_feed):
        raise Invalid(f'"{name}" is a live device, so its name and its group are set on its gateway')
    with as_invalid():
        topics.of_device(*target, topics.SNAPSHOT)  # checks the names
        if target != (group.name, name):
            services.uploads.move((group.name, name), target).result()

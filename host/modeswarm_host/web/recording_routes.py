"""The routes by which recordings are added to a device's history, listed and removed."""

import asyncio
import tempfile
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol import topics
from modeswarm_host.fleet.recordings import LIVE_PART, Reading
from modeswarm_host.runtime import previewing
from modeswarm_host.runtime.state import Invalid, NotFound
from modeswarm_host.runtime.uploads import Upload
from modeswarm_host.storage.upload_files import suffix_of
from modeswarm_host.views.parts import PartsView
from modeswarm_host.web.asking import TheDevice, TheGroup, TheHost, TheServices, as_json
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
    timezone: str = "",
    date_order: str = "",
    window: int | None = None,
) -> dict[str, str | list[str]]:
    """The body is the file. It adds to the history of a device of the group; both are made if they are new."""
    uploads = services.uploads
    device = device.strip() or Path(name.removesuffix(".gz")).stem
    if services.served and group not in services.served:
        raise Invalid(f"this host serves only {', '.join(services.served)}")
    uploads.folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=uploads.folder) as scratch:
        file = Path(scratch, "upload" + suffix_of(name))
        with file.open("wb") as copy:
            async for chunk in request.stream():
                copy.write(chunk)
        given = Upload(group, device, name, Reading(timezone or None, date_order or None, window), file)
        try:
            topics.of_device(group, device, topics.SNAPSHOT)  # checks the names
            if preview:
                text, warnings = await run_in_threadpool(
                    previewing.preview, given, services.host.view.groups.get(group)
                )
                return {"device": device, "text": "\n\n".join([text, *warnings]), "warnings": warnings}
            await asyncio.wrap_future(uploads.add(given))
        except Refusal as error:
            raise Invalid(str(error).replace(str(file), name)) from error
    return {"device": device}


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

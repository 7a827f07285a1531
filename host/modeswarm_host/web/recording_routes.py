"""The route by which a recording becomes a device."""

import tempfile
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.concurrency import run_in_threadpool

from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol import topics
from modeswarm_host.runtime.state import Invalid
from modeswarm_host.runtime.uploads import Options
from modeswarm_host.web.asking import TheServices
from modeswarm_host.web.guard import UPLOAD_PATH

routes = APIRouter()


@routes.post(UPLOAD_PATH)
async def upload(
    request: Request,
    services: TheServices,
    group: str,
    name: Annotated[str, Query(description="The file's name; its stem names the device.")],
    preview: Annotated[bool, Query(description="Only say what would be read.")] = False,
    timezone: str = "",
    date_order: str = "",
    window: int | None = None,
) -> dict[str, str]:
    """The body is the file. It becomes a device of the group, which is made if it is new."""
    uploads = services.uploads
    options = Options(name, timezone or None, date_order or None, window)
    if services.served and group not in services.served:
        raise Invalid(f"this host serves only {', '.join(services.served)}")
    uploads.folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=uploads.folder) as scratch:
        file = Path(scratch, options.stored_name)
        with file.open("wb") as copy:
            async for chunk in request.stream():
                copy.write(chunk)
        try:
            topics.of_device(group, options.device, topics.SNAPSHOT)  # checks the names
            if preview:
                return {
                    "device": options.device,
                    "text": await run_in_threadpool(uploads.preview, group, file, options),
                }
            await run_in_threadpool(uploads.add, group, file, options)
        except Refusal as error:
            raise Invalid(str(error).replace(str(file), name)) from error
    return {"device": options.device}

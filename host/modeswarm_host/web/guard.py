"""Refuses requests that lack the host's token, and changes that another site's page asks for."""

import base64
import hmac
import ipaddress
from collections.abc import Awaitable, Callable
from urllib.parse import urlsplit

from fastapi import Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse

LARGEST_BODY = 1_000_000
LARGEST_UPLOAD = 200_000_000
UPLOAD_PATH = "/api/recordings"
_OF_PROXIES = "forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip"
_HEADERS = {
    # the modes' colours are set in style attributes
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    "frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _offered(authorization: str) -> bytes:
    """Return a bearer token, or the password of a browser's login box."""
    scheme, _, value = authorization.partition(" ")
    return base64.b64decode(value).partition(b":")[2] if scheme.lower() == "basic" else value.encode("latin-1")


def _objection(request: Request, token: str | None) -> tuple[int, str] | None:
    headers = request.headers
    host = headers.get("host", "")
    if token and not hmac.compare_digest(_offered(headers.get("authorization", "")), token.encode()):
        return 401, "give the host's token as a bearer token, or as the password with any user name"
    if not token and not is_loopback(urlsplit(f"//{host}").hostname or ""):  # a site can point its name at 127.0.0.1
        return 403, "without a token the host answers only to localhost; set MODESWARM_TOKEN"
    if not token and (request.scope["http_version"] == "1.0" or any(name in headers for name in _OF_PROXIES)):
        return 403, "this request came through a proxy, which lets anybody in; set MODESWARM_TOKEN on the host"
    if request.method in ("GET", "HEAD"):
        return None
    site = headers.get("sec-fetch-site")
    if site != "same-origin" and (site or urlsplit(headers.get("origin", f"//{host}")).netloc != host):
        return 403, "another site's page may not change anything"
    largest = LARGEST_UPLOAD if request.scope["path"] == UPLOAD_PATH else LARGEST_BODY
    if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > largest:
        return 413, f"a request states its length, which is {largest} bytes at most"
    return None


def _refusal(request: Request, status: int, why: str) -> Response:
    """Return the refusal as a sentence for a browser, and as JSON for any other client."""
    if "text/html" in request.headers.get("accept", ""):
        return PlainTextResponse(f"modeswarm: {why}. Reload the page to try again.", status)
    return JSONResponse({"detail": why}, status)


def guard(token: str | None) -> Callable[..., Awaitable[Response]]:
    async def middleware(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        try:
            objection = None if request.scope["path"] == "/health" else _objection(request, token)
        except ValueError:
            objection = 400, "a header is malformed"
        response = _refusal(request, *objection) if objection else await answer(request)
        if response.status_code == 401:
            response.headers["WWW-Authenticate"] = 'Basic realm="modeswarm", charset="UTF-8"'
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-cache")  # so that no script outlives an upgrade
        return response

    return middleware

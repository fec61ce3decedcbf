"""The webhook baseline: a Starlette handler that checks Retell's HMAC and stores nothing.

Running this module serves it with the same uvicorn settings as the API.
"""

import hmac
import json

import uvicorn
import uvloop
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ..http.server import listen, settings, url_of

SECRET = "a secret that is only for benchmarks"


def digest(body: bytes, stamp: str) -> str:
    return hmac.digest(SECRET.encode(), body + stamp.encode(), "sha256").hex()


async def _check(request: Request) -> Response:
    stamp, _, given = request.headers["x-retell-signature"][2:].partition(",d=")
    genuine = hmac.compare_digest(given, digest(await request.body(), stamp))
    return Response(status_code=204 if genuine else 401)


if __name__ == "__main__":
    app = Starlette(routes=[Route("/v1/webhooks/{source}", _check, methods=["POST"])])
    listener = listen("127.0.0.1", 0)
    print(json.dumps({"url": url_of(listener)}), flush=True)
    uvloop.run(uvicorn.Server(settings(app)).serve([listener]))

"""The webhook baseline: a Starlette handler that checks Retell's HMAC and stores nothing.

`python -m ...bare_hmac PORT` serves it with the same uvicorn settings as the API.
"""

import hmac
import sys

import uvicorn
import uvloop
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ..http.server import listen, settings

SECRET = "a secret that is only for benchmarks"


def digest(body: bytes, stamp: str) -> str:
    return hmac.digest(SECRET.encode(), body + stamp.encode(), "sha256").hex()


async def _check(request: Request) -> Response:
    stamp, _, given = request.headers["x-retell-signature"][2:].partition(",d=")
    genuine = hmac.compare_digest(given, digest(await request.body(), stamp))
    return Response(status_code=204 if genuine else 401)


if __name__ == "__main__":
    app = Starlette(routes=[Route("/v1/webhooks/{source}", _check, methods=["POST"])])
    uvloop.run(uvicorn.Server(settings(app)).serve([listen("127.0.0.1", int(sys.argv[1]))]))

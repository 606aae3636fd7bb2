"""Stand-ins for Modal and Vercel on loopback. Their computers are sandboxes of the server at $ROLLCAGE_URL.

Prints their URLs as a line of JSON. `GET /seen` at Vercel's gives what both were asked for. A creation in the
region `slow` waits for `POST /go`, and one in the region `full` is refused.
"""

import asyncio
import json
import socket

from aiohttp import web
from grpclib.server import Server
from modal_service import ModalService, Router
from vercel_service import VercelService

import rollcage


class Computers:
    def __init__(self):
        self.seen = []
        self.go = asyncio.Event()

    async def create(self, asked, region, image="host"):
        """None if there is no room."""
        self.seen.append(asked)
        if region == "slow":
            await self.go.wait()
            self.go.clear()
        if region != "full":
            asked["id"] = (box := await rollcage.AsyncSandbox(image, ttl=3600)).id
            return box

    async def answer(self, request):
        if request.method == "POST":
            self.go.set()
        return web.json_response(self.seen)


async def main():
    computers = Computers()
    listeners = {name: socket.create_server(("127.0.0.1", 0)) for name in ("modal", "vercel")}
    urls = {name: f"http://127.0.0.1:{listener.getsockname()[1]}" for name, listener in listeners.items()}
    for listener in listeners.values():
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    await Server([ModalService(computers, urls["modal"]), Router()]).start(sock=listeners["modal"])
    application = VercelService(computers, urls["vercel"]).application()
    application.add_routes([web.get("/seen", computers.answer), web.post("/go", computers.answer)])
    runner = web.AppRunner(application)
    await runner.setup()
    await web.SockSite(runner, listeners["vercel"]).start()
    print(json.dumps(urls), flush=True)
    await asyncio.Future()


asyncio.run(main())

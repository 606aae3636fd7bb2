"""The calls of Modal's two gRPC services that the provider causes, by the definitions in Modal's package."""

import asyncio
import base64
import collections
import contextlib
import json
import time

from google.protobuf.json_format import MessageToDict
from grpclib import GRPCError, Status
from modal_proto import api_grpc
from modal_proto import api_pb2 as api
from modal_proto import task_command_router_grpc as router_grpc
from modal_proto import task_command_router_pb2 as router

import rollcage

SECRET = "as-made-up"
SUCCESS = api.GenericResult(status=api.GenericResult.GENERIC_STATUS_SUCCESS)


def token():
    claims = base64.urlsafe_b64encode(json.dumps({"exp": time.time() + 3600}).encode()).decode()
    return f"e30.{claims.rstrip('=')}.unsigned"


def with_the_rest_unimplemented(service):
    async def refuse(self, stream):
        raise GRPCError(Status.UNIMPLEMENTED, f"the stand-in has no {stream._method_name}")

    for name in service.__abstractmethods__:
        setattr(service, name, refuse)
    service.__abstractmethods__ = frozenset()
    return service


def unary(handler):
    async def call(self, stream):
        if isinstance(self, ModalService) and stream.metadata.get("x-modal-token-secret") != SECRET:
            raise GRPCError(Status.UNAUTHENTICATED, "Token secret is not valid")
        try:
            await stream.send_message(await handler(self, await stream.recv_message()))
        except rollcage.Error as error:
            raise GRPCError(Status.FAILED_PRECONDITION, str(error)) from None

    return call


@with_the_rest_unimplemented
class ModalService(api_grpc.ModalClientBase):
    def __init__(self, computers, url):
        self.computers, self.url, self.images = computers, url, []

    @unary
    async def AuthTokenGet(self, request):
        return api.AuthTokenGetResponse(token=token())

    @unary
    async def AppGetOrCreate(self, request):
        return api.AppGetOrCreateResponse(app_id=f"ap-{request.app_name}")

    @unary
    async def EnvironmentGetOrCreate(self, request):
        metadata = {"name": "main", "settings": {"image_builder_version": "2025.06"}}
        return api.EnvironmentGetOrCreateResponse(environment_id="en-1", metadata=metadata)

    @unary
    async def ImageGetOrCreate(self, request):
        below = [line for base in request.image.base_images for line in self.images[int(base.image_id[3:])]]
        self.images.append([*below, *request.image.dockerfile_commands])
        return api.ImageGetOrCreateResponse(image_id=f"im-{len(self.images) - 1}", result=SUCCESS)

    @unary
    async def SandboxCreateV2(self, request):
        definition = request.definition
        dockerfile = self.images[int(definition.image_id[3:])]
        asked = MessageToDict(definition, preserving_proto_field_name=True)
        asked |= {"app": request.app_id, "dockerfile": dockerfile}
        # A registry's image is the server's of the same last name. Modal's own is `host`.
        base = dockerfile[0].removeprefix("FROM ")
        image = base.rpartition("/")[2].partition(":")[0] if "/" in base else "host"
        box = await self.computers.create(asked, "".join(definition.scheduler_placement.regions), image)
        if not box:
            raise GRPCError(Status.FAILED_PRECONDITION, "no room in this region")
        await box.start(definition.entrypoint_args)
        access = {"jwt": token(), "url": self.url}
        return api.SandboxCreateV2Response(
            sandbox_id=f"sb-{box.id}", task_id=box.id, command_router_access=access
        )

    @unary
    async def SandboxTerminateV2(self, request):
        with contextlib.suppress(rollcage.NoSuchSandboxError):
            await (await rollcage.AsyncSandbox.connect(request.sandbox_id[3:])).destroy()
        return api.SandboxTerminateResponse()


class Execution:
    def __init__(self, output):
        self.output = output
        self.written = 0
        self.pieces = collections.defaultdict(asyncio.Queue)
        self.ended = asyncio.create_task(self.collect())

    async def collect(self):
        try:
            async for piece in self.output:
                self.pieces[piece.stream].put_nowait(piece.data)
            return self.output.ending.status
        except rollcage.Error:
            return 137
        finally:
            for name in ("stdout", "stderr"):
                self.pieces[name].put_nowait(None)


@with_the_rest_unimplemented
class Router(router_grpc.TaskCommandRouterBase):
    def __init__(self):
        self.executions = {}

    @unary
    async def TaskExecStart(self, request):
        box = await rollcage.AsyncSandbox.connect(request.task_id)
        output = box.stream(request.command_args, workdir=request.workdir or None, open_stdin=True)
        self.executions[request.exec_id] = Execution(await output.__aenter__())
        return router.TaskExecStartResponse()

    @unary
    async def TaskExecStdinWrite(self, request):
        execution = self.executions[request.exec_id]
        assert request.offset == execution.written
        execution.written += len(request.data)
        await execution.output.command.write(request.data, end=request.eof)
        return router.TaskExecStdinWriteResponse()

    @unary
    async def TaskExecWait(self, request):
        return router.TaskExecWaitResponse(code=await asyncio.shield(self.executions[request.exec_id].ended))

    async def TaskExecStdioRead(self, stream):
        request = await stream.recv_message()
        is_stderr = request.file_descriptor == router.TASK_EXEC_STDIO_FILE_DESCRIPTOR_STDERR
        pieces = self.executions[request.exec_id].pieces["stderr" if is_stderr else "stdout"]
        while data := await pieces.get():
            await stream.send_message(router.TaskExecStdioReadResponse(data=data))

"""Three clients with one interface: gRPC, gRPC-Web and JSON. Each yields a call's answers, or raises Refused."""

import base64
import json
import struct

import grpc
import httpx2
import pytest
from google.protobuf import descriptor_pool, json_format, message_factory
from google.rpc import error_details_pb2
from google.rpc.status_pb2 import Status

from tests.interop.contract import PACKAGE

CODES = {code.value[0]: code.name for code in grpc.StatusCode}


class Refused(Exception):
    def __init__(self, code, status):
        super().__init__(code, status)
        self.code, self.info, self.retry = CODES[code], error_details_pb2.ErrorInfo(), error_details_pb2.RetryInfo()
        for detail in status.details:
            detail.Unpack(self.info) or detail.Unpack(self.retry)


async def refusal(call):
    with pytest.raises(Refused) as caught:
        await call
    return caught.value


class Form:
    def __init__(self, address, headers=None):
        self.address, self.headers = address, headers or {}

    def stream(self, name, **fields):
        method = descriptor_pool.Default().FindMethodByName(f"{PACKAGE}.{name.replace('/', '.')}")
        request = message_factory.GetMessageClass(method.input_type)(**fields)
        return self._answers(f"/{PACKAGE}.{name}", request, message_factory.GetMessageClass(method.output_type))

    async def call(self, name, **fields):
        """The last answer."""
        return [answer async for answer in self.stream(name, **fields)][-1]

    def _post(self, client, path, content_type, body):
        headers = httpx2.Headers(self.headers)
        headers["content-type"] = content_type
        return client.stream("POST", f"http://{self.address}{path}", headers=headers, content=body, timeout=None)


class Grpc(Form):
    async def _answers(self, path, request, answer):
        metadata = tuple(httpx2.Headers(self.headers).multi_items())
        async with grpc.aio.insecure_channel(self.address) as channel:
            try:
                async for data in channel.unary_stream(path)(request.SerializeToString(), metadata=metadata):
                    yield answer.FromString(data)
            except grpc.aio.AioRpcError as error:
                details = error.trailing_metadata().get("grpc-status-details-bin") or b""
                raise Refused(error.code().value[0], Status.FromString(details)) from None


class GrpcWeb(Form):
    async def _answers(self, path, request, answer):
        body = struct.pack(">BI", 0, request.ByteSize()) + request.SerializeToString()
        async with (
            httpx2.AsyncClient() as client,
            self._post(client, path, "application/grpc-web+proto", body) as reply,
        ):
            if reply.status_code == 401:  # From a filter of the proxy.
                raise Refused(grpc.StatusCode.UNAUTHENTICATED.value[0], Status())
            trailers, unread = dict(reply.headers), b""
            async for chunk in reply.aiter_bytes():
                unread += chunk
                while len(unread) >= 5 and len(unread) >= (end := 5 + int.from_bytes(unread[1:5])):
                    is_trailer, data, unread = unread[0] == 0x80, unread[5:end], unread[end:]
                    if is_trailer:
                        trailers = dict(line.split(":", 1) for line in data.decode().splitlines())
                    else:
                        yield answer.FromString(data)
        if code := int(trailers["grpc-status"]):
            raise Refused(code, Status.FromString(base64.b64decode(trailers.get("grpc-status-details-bin", "") + "==")))


class Json(Form):
    async def _answers(self, path, request, answer):
        body = json_format.MessageToJson(request)
        async with httpx2.AsyncClient() as client, self._post(client, path, "application/json", body) as reply:
            if reply.is_error:
                status = json_format.ParseDict(json.loads(await reply.aread()), Status())
                raise Refused(status.code, status)
            unread = b""
            async for chunk in reply.aiter_bytes():
                *lines, unread = (unread + chunk).split(b"\n")
                for line in lines:
                    yield json_format.Parse(line, answer())
            if unread:  # A unary answer has no line end.
                yield json_format.Parse(unread, answer())


FORMS = [Grpc, GrpcWeb, Json]

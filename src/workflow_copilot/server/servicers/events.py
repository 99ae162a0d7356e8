"""EventService."""

from collections.abc import AsyncIterator

from workflow_copilot.caller import Caller
from workflow_copilot.server.event_log import EventStreams
from workflow_copilot.v1 import event_pb2 as pb


class EventService:
    def __init__(self, streams: EventStreams) -> None:
        self._streams = streams

    def StreamEvents(self, request: pb.StreamEventsRequest, caller: Caller) -> AsyncIterator[pb.StreamEventsResponse]:
        return self._streams.stream(caller, request)

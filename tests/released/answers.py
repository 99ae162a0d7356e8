"""Calls and their answers as JSON, so that they can be made again and compared."""

from google.protobuf import descriptor_pool, json_format, message_factory


async def ask(service, key, method, request, events=None):
    """Call "Service.Method". A stream gives a list: to its end, or its first `events`."""
    described = descriptor_pool.Default().FindMethodByName(f"workflow_copilot.v1.{method}")
    asked, answered = map(message_factory.GetMessageClass, (described.input_type, described.output_type))
    kind = service.channel.unary_stream if described.server_streaming else service.channel.unary_unary
    stub = kind(
        f"/{described.containing_service.full_name}/{described.name}", asked.SerializeToString, answered.FromString
    )
    call = stub(json_format.ParseDict(request, asked()), metadata=[("authorization", f"Bearer {key}")])
    if not described.server_streaming:
        return _as_json(await call)
    received = []
    async for event in call:
        received.append(_as_json(event))
        if len(received) == events:
            call.cancel()
            break
    return received


def _as_json(message):
    return json_format.MessageToDict(
        message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )


def without_additions(today, released):
    """`today` without the fields that `released` does not have, since a later release may add some."""
    if isinstance(today, dict) and isinstance(released, dict):
        return {name: without_additions(today[name], released[name]) for name in released if name in today}
    if isinstance(today, list) and isinstance(released, list) and len(today) == len(released):
        return list(map(without_additions, today, released))
    return today

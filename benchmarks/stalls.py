"""Whether work on huge workflows holds up other users' streams.

20 turns stream for 2 seconds, in 3 quiet and 3 busy rounds that take turns. In a busy one, two clients keep both
workers converting 5,000 blocks. The quiet gap between pieces of text is mostly the merging of deltas. The turns share
their commits, so one late commit sets a round's 99th percentile, and the figure is the median over the rounds.
"""

import asyncio
from collections.abc import AsyncIterator
from statistics import median

from benchmarks.conversion import document
from benchmarks.model import Pace
from benchmarks.report import Finding, at_most, percentile_99, progress
from benchmarks.rig import Rig, Server
from workflow_copilot.v1.conversion_pb2 import ConvertYamlRequest, ConvertYamlResponse

STREAMS = 20
DELTAS = 100
CONVERTERS = 2
"""One for each of the service's workers."""


async def stalls(rig: Rig) -> AsyncIterator[Finding]:
    """Gaps in other streams' text while huge workflows are converted"""
    blocks, rounds = rig.size.converted_blocks, min(3, rig.size.rounds)
    request = ConvertYamlRequest(yaml=document(rig.rng, blocks)).SerializeToString()
    for kind in rig.databases:
        quiet, busy, conversions = [], [], 0
        async with rig.service(kind) as service:
            for answer in await asyncio.gather(*(_convert(service, request) for _ in range(CONVERTERS))):
                if not ConvertYamlResponse.FromString(answer).valid:
                    raise RuntimeError("A generated workflow was refused")
            for number in range(1, rounds + 1):
                progress(f"{kind}: round {number} of {rounds}")
                quiet.append(await _gap_ms(rig, service))
                streaming = asyncio.create_task(_gap_ms(rig, service))
                converters = [_keep_converting(service, request, streaming) for _ in range(CONVERTERS)]
                conversions += sum(await asyncio.gather(*converters))
                busy.append(await streaming)
        what = f"{kind}, 99th-percentile gap during {conversions} conversions of {blocks:,} blocks"
        yield at_most(2, what, median(busy), median(quiet), "the quiet one")


async def _gap_ms(rig: Rig, service: Server) -> float:
    pace = Pace(min(DELTAS, rig.size.deltas))
    turns = await asyncio.gather(*(service.turn(pace, workflow_yaml=text) for text in rig.workflows(STREAMS)))
    return percentile_99(gap for turn in turns for gap in turn.gaps)


async def _keep_converting(service: Server, request: bytes, until: asyncio.Task) -> int:
    count = 0
    while not until.done():
        await _convert(service, request)
        count += 1
    return count


async def _convert(service: Server, request: bytes) -> bytes:
    """Call the conversion in raw bytes, since parsing its answer would hold up the clients that are being timed."""
    call = service.stubs.channel.unary_unary("/workflow_copilot.v1.ConversionService/ConvertYaml")
    return await call(request, metadata=service.metadata)

"""What is done to the replicas and their database. Each fault ends with everything up again."""

import asyncio

LEASE_SECONDS = 2


async def kill(replica, _postgres):
    await replica.kill()
    await replica.start()


async def drain(replica, _postgres):
    await replica.stop()
    await replica.start()


async def freeze(replica, _postgres):
    """Freeze a replica for longer than a lease, so that it wakes to find its turns taken over."""
    replica.freeze()
    await asyncio.sleep(2 * LEASE_SECONDS)
    replica.thaw()


async def restart_database(_replica, postgres):
    await asyncio.to_thread(postgres.stop)
    await asyncio.sleep(1)
    await asyncio.to_thread(postgres.start)


async def freeze_and_restart_database(replica, postgres):
    await asyncio.gather(freeze(replica, postgres), restart_database(replica, postgres))


FAULTS = {
    "replicas killed": kill,
    "replicas drained": drain,
    "replicas frozen": freeze,
    "database crashes": restart_database,
    "database crashes while a replica was frozen": freeze_and_restart_database,
}

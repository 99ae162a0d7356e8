"""Runs on real Skyvern what the model's prompt and topics claim of it.

python -m conformance.topics
"""

import sys
import threading

from conformance import skyvern_server
from conformance.simulation import engine
from conformance.simulation.scene import Scene
from tests.support.topics import ANSWERS, API, CLAIMS


def main() -> int:
    wrong = 0
    with skyvern_server.running() as server:
        for claim in CLAIMS:
            with engine.Api(Scene(http=ANSWERS)) as api:
                threading.Thread(target=api.serve_forever, daemon=True).start()
                try:
                    run = engine.run(server, claim.text.replace(API, api.url), {}, api)
                finally:
                    api.shutdown()
            seen = [request["body"]["saw"] for request in run.requests if request["body"]]
            if (seen, run.outcome) != (claim.seen, claim.outcome):
                wrong += 1
                print(f"{claim.name}: {run.outcome} with {seen}, not {claim.outcome} with {claim.seen}", flush=True)
    print(f"{len(CLAIMS) - wrong} of {len(CLAIMS)} claims hold")
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main())

"""Runs on real Skyvern what the model's prompt and topics claim of it.

    python -m conformance.topics [WORD...]      # With words, only the claims whose names have one.

The claims are about templates, loops, branches and failures. `make test` runs the same workflows in the simulator.
"""

import sys
import threading

from conformance import skyvern_server
from conformance.simulation import engine
from conformance.simulation.scene import Scene
from tests.support.topics import ANSWERS, API, CLAIMS


def main() -> int:
    wrong, words = 0, sys.argv[1:] or [""]
    claims = [claim for claim in CLAIMS if any(word in claim.name for word in words)]
    with skyvern_server.running() as server:
        for claim in claims:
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
    print(f"{len(claims) - wrong} of {len(claims)} claims hold")
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main())

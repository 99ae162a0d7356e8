"""A scripted Skyvern with a large account, in a process of its own. `POST /fill` makes the account anew."""

import json
import random
import threading
from collections import defaultdict

from tests.support import skyvern as fake
from tests.support.account import COMPLETED, failing
from tests.support.histories import invoices
from tests.support.turns import WORKFLOW
from workflow_copilot.workflow import load

LOOK_BACK_SECONDS = 6 * 86_400


class LargeAccount(fake.FakeSkyvern):
    count = 0

    def answer(self, line, query, headers, body):
        self.count += len(self.requests)
        self.requests.clear()
        if line == "POST /fill":
            return 200, self._fill(**body)
        if line == "POST /tables":
            return 200, self._read_tables(**body)
        if line == "POST /count":  # Requests since it was last asked.
            count, self.count = self.count - 1, 0
            return 200, count
        return super().answer(line, query, headers, body)

    def _fill(self, workflows, runs, fail_every):
        """Make the account anew. Each workflow fails for one cause, and the runs are spread over six days."""
        self.runs.clear()
        self._lists = defaultdict(list)
        self._tables = invoices(random.Random(1), "steady")
        self._skyvern_ids = [self.save(load(WORKFLOW)) for _ in range(workflows)]
        for number in range(runs):
            skyvern_id, fails = self._skyvern_ids[number % workflows], number // workflows % fail_every == 0
            reason = f"Order {number} is not at https://shop.example/orders/{number}"
            self._add(skyvern_id, failing(reason) if fails else COMPLETED, 60 + LOOK_BACK_SECONDS * number / runs)
        return self._skyvern_ids

    def _read_tables(self, runs):
        """Replace the runs with new ones of the first workflow, each of which has read a page of some 24 invoices."""
        self.runs.clear()
        self._lists.clear()
        for number in range(runs):
            rows = next(self._tables)
            output = {"status": "completed", "extracted_information": {"rows": rows}}
            timeline = [fake.entry("pause"), fake.entry("open", "completed", "task", output=output)]
            reading = fake.Reading("completed", timeline, fields={"output": {"open_output": output}})
            tree = [
                {"tagName": "tr", "children": [{"tagName": "td", "text": cell} for cell in row.values()]}
                for row in rows
            ]
            page = {"artifact_id": f"a_{number}", "artifact_type": "visible_elements_tree", "content": json.dumps(tree)}
            self._add(self._skyvern_ids[0], reading, 0, [page])
        for listed in self._lists.values():
            listed.reverse()

    def _add(self, skyvern_id, reading, seconds_ago, artifacts=()):
        run_id = self.add_run(skyvern_id, reading, artifacts=artifacts)
        run = self.runs[run_id]
        run.created_at = run.finished_at = fake.ago(seconds=seconds_ago)
        for key in (None, skyvern_id):
            self._lists[key].append((run_id, run))

    def _page_of_runs(self, query, skyvern_id=None):
        """List one page of runs.

        The page is cut out first, so that a request costs the same however large the account is.
        """
        page, size = int(query["page"][0]), int(query["page_size"][0])
        small = fake.FakeSkyvern()
        small.runs = dict(self._lists[skyvern_id][(page - 1) * size : page * size])
        return small._page_of_runs(query | {"page": ["1"]}, skyvern_id)


if __name__ == "__main__":
    fake._Handler.protocol_version, fake._Handler.disable_nagle_algorithm = "HTTP/1.1", True  # Connections last.
    with LargeAccount() as account:
        print(account.url, flush=True)
        threading.Event().wait()

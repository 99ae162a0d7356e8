"""Generates the table of Playwright's API that the checks of page code read, from two real Playwrights.

    python -m conformance.playwright_table            # Writes the table.
    python -m conformance.playwright_table --check    # Only says whether it is current.

Skyvern has Playwright 1.46 on Python 3.11, and the newest on later Pythons. The first is in Skyvern's environment, and
the project's own stands for the second. The table allows whatever either allows.
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from conformance.environments import skyvern_environment

TABLE = Path(__file__).parent.parent / "src/workflow_copilot/workflow/model/code/page/playwright.json"
JUDGE = Path(__file__).with_name("playwright_judge.py")


def pythons() -> list[Path]:
    """Return the Python that has the older Playwright, and the one that has the newer."""
    return [skyvern_environment() / "bin" / "python", Path(sys.executable)]


def ask(python: Path, command: str, given: object = None) -> Any:
    done = subprocess.run([python, JUDGE, command], input=json.dumps(given), stdout=subprocess.PIPE, text=True)
    done.check_returncode()
    return json.loads(done.stdout)


def merged(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """Return one member's entry that is true of both versions."""
    by_position = [list(one.get("parameters", ()))[: one.get("positional")] for one in (old, new)]
    if old["kind"] != new["kind"] or any(first != second for first, second in zip(*by_position, strict=False)):
        return {"kind": "varies", "gives": ""}
    entry = {**new, "gives": new["gives"] if new["gives"] == old["gives"] else ""}
    if "parameters" in new:
        names = [*max(by_position, key=len), *new["parameters"], *old["parameters"]]
        entry["parameters"] = {
            name: either([one["parameters"][name] for one in (old, new) if name in one["parameters"]]) for name in names
        }
        entry["positional"] = max(old["positional"], new["positional"])
        entry["required"] = [name for name in new["required"] if name in old["required"]]
    return entry


def either(accepted: list[Any]) -> Any:
    if all(isinstance(one, list) for one in accepted):
        return sorted({choice for one in accepted for choice in one})
    return accepted[0] if accepted[0] == accepted[-1] else ""


def table() -> str:
    """Return the table as JSON with one member on each line, so that its diff can be read."""
    old, new = (ask(python, "api") for python in pythons())
    members: dict[str, Any] = {}
    events: dict[str, Any] = {}
    reached = ["Page"]
    for owner in reached:
        before, after = (one["members"].get(owner, {}) for one in (old, new))
        found = {
            name: merged(before.get(name) or after[name], after.get(name) or before[name]) for name in before | after
        }
        members |= {f"{owner}.{name}": entry for name, entry in found.items()}
        if emitted := old["events"].get(owner, {}) | new["events"].get(owner, {}):
            events[owner] = emitted
        handed = [kind for entry in found.values() for kind in entry.get("parameters", {}).values()]
        for name in [*(entry["gives"] for entry in found.values()), *emitted.values(), *map(str, handed)]:
            name = name.removeprefix("handler:").rstrip("]").rpartition("[")[2]
            if name not in reached and (name in old["members"] or name in new["members"]):
                reached.append(name)

    def lines(entries: dict[str, Any]) -> str:
        return ",\n".join(f'"{key}":{json.dumps(entries[key], separators=(",", ":"))}' for key in sorted(entries))

    versions = json.dumps([old["version"], new["version"]])
    return f'{{"versions":{versions},\n"events":{{\n{lines(events)}\n}},\n"members":{{\n{lines(members)}\n}}}}\n'


def main() -> None:
    text = table()
    if "--check" not in sys.argv:
        TABLE.write_text(text)
    elif TABLE.read_text() != text:
        sys.exit("The table of Playwright's API is stale: run `python -m conformance.playwright_table`.")
    print(f"The table is current for Playwright {' and '.join(json.loads(text)['versions'])}.")


if __name__ == "__main__":
    main()

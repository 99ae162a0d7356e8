"""A scripted model for Skyvern's own browser blocks, behind an OpenAI-style endpoint on loopback.

It keeps no state. It understands these sentences in a block's goal, and carries them out on the page that it is shown:

    Type "TEXT" into the NAME field.      Click "TEXT".      Stop at "TEXT".      Read the number after "TEXT" as KEY.
"""

import json
import re

from conformance.testbed import Handler, Json

_STEP = re.compile(r'Type "(?P<text>[^"]*)" into the (?P<field>\w+) field\.|Click "(?P<target>[^"]+)"\.')
_STOP = re.compile(r'Stop at "([^"]+)"\.')
_READ = re.compile(r'Read the number after "([^"]+)" as (\w+)\.')


def answer(prompt: str) -> Json:
    """Answer one of Skyvern's prompts. The kind of prompt is recognized by the JSON keys that it asks for."""
    stop = _STOP.search(prompt)
    arrived = bool(stop and re.search(rf">\s*{re.escape(stop[1])}", prompt))
    if '"actions"' in prompt:
        actions = [_action("COMPLETE", "This is the page to stop at.")] if arrived else _plan(prompt)
        return {"user_goal_achieved": arrived, "action_plan": "As the goal says.", "actions": actions}
    if '"user_goal_achieved"' in prompt:
        return {"user_goal_achieved": arrived, "page_info": "", "thoughts": "Looked for the page to stop at."}
    if read := _READ.search(prompt):
        number = re.search(rf"{re.escape(read[1])}\s*(\d+)", prompt)
        return {read[2]: int(number[1]) if number else None}
    return {"summary": "A step.", "page_info": "", "reasoning": "The page to stop at never came.", "errors": []}


def _plan(prompt: str) -> list[Json]:
    actions = []
    for step in {step[0]: step for step in _STEP.finditer(prompt)}.values():  # A prompt may repeat its goal.
        if field := step["field"]:
            element = re.search(rf'<input\b[^>]*\bname="{field}"[^>]*>', prompt)
            action = _action("INPUT_TEXT", f"The goal gives the {field}.") | {"text": step["text"]}
            action["context"] = {"field": field}
        else:
            element = re.search(rf"<(?:a|button)\b[^>]*>\s*{re.escape(step['target'])}\s*<", prompt)
            action = _action("CLICK", f"The goal names {step['target']}.")
            action["click_context"] = {"single_option_click": True}
        identifier = element and re.search(r'\bid="(\w+)"', element[0])
        if not identifier:
            return [_action("TERMINATE", f"This page has no {field or step['target']}.")]
        actions.append(action | {"id": identifier[1]})
    return actions


def _action(kind: str, reasoning: str) -> Json:
    return {"action_type": kind, "reasoning": reasoning, "confidence_float": 1.0, "id": None}


class BrowserModel(Handler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        texts = []
        for message in request["messages"]:
            content = message["content"]
            texts += [content] if isinstance(content, str) else [part.get("text", "") for part in content]
        reply = {"role": "assistant", "content": json.dumps(answer("\n".join(texts)))}
        completion = {
            "id": "scripted",
            "object": "chat.completion",
            "created": 0,
            "model": request["model"],
            "choices": [{"index": 0, "finish_reason": "stop", "message": reply}],
            "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2},
        }
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(completion).encode())


def environment(url: str) -> dict[str, str]:
    """Return the environment variables that make a Skyvern server use the model at `url`."""
    return {
        "ENABLE_OPENAI_COMPATIBLE": "true",
        "LLM_KEY": "OPENAI_COMPATIBLE",
        "OPENAI_COMPATIBLE_MODEL_NAME": "scripted",
        "OPENAI_COMPATIBLE_API_KEY": "unused",
        "OPENAI_COMPATIBLE_API_BASE": f"{url}/v1",
    }

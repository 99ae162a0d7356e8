"""A scripted model for Skyvern's own blocks, behind an OpenAI-style endpoint on loopback.

It keeps no state. It understands these sentences in a goal or a prompt, and carries them out on the page that it sees:

    Type "TEXT" into the NAME field.      Click "TEXT".      Stop at "TEXT".      Read the number after "TEXT" as KEY.
    Finish.      Give up.      Answer with JSON.      Break down.

`Answer with` gives the data of an extraction, a task_v2, a text_prompt or a parser, and may also stand in a file that
a parser reads. `Break down` makes the model refuse each request.
"""

import json
import re
from typing import Any

from conformance.testbed import Handler, Json

_STEP = re.compile(r'Type "(?P<text>[^"]*)" into the (?P<field>\w+) field\.|Click "(?P<target>[^"]+)"\.')
_STOP = re.compile(r'Stop at "([^"]+)"\.')
_READ = re.compile(r'Read the number after "([^"]+)" as (\w+)\.')
_ANSWER = "Answer with "
FINISH, GIVE_UP, BREAK_DOWN = "Finish.", "Give up.", "Break down."
GIVING_UP = "The goal says to give up."
"""The reason that the model gives, which becomes the block's."""


def answer_with(data: Any) -> str:
    """Write the sentence that makes the model answer with this data. Jinja finds no tag in it."""
    return f"{_ANSWER}{json.dumps(data)}."


def answer(prompt: str) -> Any:
    """Answer one of Skyvern's prompts. The kind of prompt is recognized by the JSON keys that it asks for."""
    stop = _STOP.search(prompt)
    arrived = FINISH in prompt or bool(stop and re.search(rf">\s*{re.escape(stop[1])}", prompt))
    if asks_for_a_description(prompt):
        return {"summary": "A step."}
    if '"should_terminate"' in prompt:
        # A task_v2 with nothing to do gets a plan without a type of task, which fails it.
        plan = {"plan": "As the goal says.", "task_type": "navigate" if _STEP.search(prompt) else ""}
        ending = {"should_terminate": GIVE_UP in prompt, "termination_reason": GIVING_UP}
        return {"user_goal_achieved": arrived, "thoughts": "", "page_info": ""} | plan | ending
    if '"inferred_actions"' in prompt:
        return {"inferred_actions": [{"action_type": "INPUT_TEXT" if 'Type "' in prompt else "CLICK"}], "error": None}
    if '"actions"' in prompt:
        actions = [_action("COMPLETE", "This is the page to stop at.")] if arrived else _plan(prompt)
        return {"user_goal_achieved": arrived, "action_plan": "As the goal says.", "actions": actions}
    if '"user_goal_achieved"' in prompt:
        return {"user_goal_achieved": arrived, "page_info": "", "thoughts": "Looked for the page to stop at."}
    if '"description": str' in prompt:
        return {"description": "Done.", "output": _data(prompt)}
    if '"title": str' in prompt:
        return {"thoughts": "", "title": "A task", "url": ""}
    if (data := _data(prompt)) is not None and '"errors":' not in prompt.partition(_ANSWER)[0]:
        return data
    return {"page_info": "", "reasoning": "The page to stop at never came.", "errors": []}


def asks_for_a_description(prompt: str) -> bool:
    """Whether Skyvern wants a line about a block for its timeline. That prompt quotes the block's goal."""
    return '"summary": str' in prompt


def _data(prompt: str) -> Any:
    for rest in prompt.split(_ANSWER)[1:]:
        try:
            return json.JSONDecoder().raw_decode(rest)[0]
        except ValueError:
            continue  # These are the words of Skyvern's own prompt.
    if read := _READ.search(prompt):
        number = re.search(rf"{re.escape(read[1])}\s*(\d+)", prompt)
        return {read[2]: int(number[1]) if number else None}
    return None


def _plan(prompt: str) -> list[Json]:
    if GIVE_UP in prompt:
        return [_action("TERMINATE", GIVING_UP)]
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
    def answer(self, prompt: str) -> Any:
        return answer(prompt)

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        texts = []
        for message in request["messages"]:
            content = message["content"]
            texts += [content] if isinstance(content, str) else [part.get("text", "") for part in content]
        prompt = "\n".join(texts)
        if BREAK_DOWN in prompt and not asks_for_a_description(prompt):
            self.send_error(400)
            return
        reply = {"role": "assistant", "content": json.dumps(self.answer(prompt))}
        asked, answered = len(prompt) // 4, len(reply["content"]) // 4  # A token is about four characters.
        completion = {
            "id": "scripted",
            "object": "chat.completion",
            "created": 0,
            "model": request["model"],
            "choices": [{"index": 0, "finish_reason": "stop", "message": reply}],
            "usage": {"prompt_tokens": asked, "completion_tokens": answered, "total_tokens": asked + answered},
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
        "TASK_BLOCKED_SITE_FALLBACK_URL": url,  # Or else a task_v2 turns to Google when a page does not load.
    }

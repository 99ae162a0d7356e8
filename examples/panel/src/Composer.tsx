import { create } from "@bufbuild/protobuf";
import { useSignal, useSignalEffect } from "@preact/signals";
import { useEffect, useRef } from "preact/hooks";
import { type Attachment, AttachmentSchema } from "../gen/workflow_copilot/v1/copilot_pb";
import { TurnState } from "../gen/workflow_copilot/v1/turn_pb";
import type { Conversation } from "./conversation";

const MAX_BYTES = 15 << 20; // The service does not read a request of over 16 MiB.

export function Composer({ chat, suggestions }: { chat: Conversation; suggestions: string[] }) {
  const text = useSignal("");
  const files = useSignal<Attachment[]>([]);
  const box = useRef<HTMLTextAreaElement>(null);
  const picker = useRef<HTMLInputElement>(null);
  const [acting, underWay, latest] = [chat.acting.value, chat.underWay.value, chat.latest.value];
  const canSend = !acting && text.value.trim() !== "";

  useSignalEffect(() => {
    const refused = chat.refused.value;
    if (!refused) return;
    text.value = `${refused.message}\n${text.peek()}`.trim();
    files.value = refused.attachments;
  });
  // A button that was used goes away, and would take the keyboard's place in the page with it.
  useEffect(() => {
    if (!acting && document.activeElement === document.body) box.current?.focus();
  }, [acting]);

  function send() {
    if (!canSend) return;
    chat.send(text.value, files.value);
    [text.value, files.value] = ["", []];
  }

  async function attach(chosen: File[]) {
    for (const file of chosen) {
      if (files.value.reduce((sum, { content }) => sum + content.length, file.size) > MAX_BYTES) {
        chat.problem.value = `${file.name} is too large: a message's files may have 15 MiB in all.`;
        continue;
      }
      // A browser's media type is a guess from the name. The service reads the content.
      const content = new Uint8Array(await file.arrayBuffer());
      files.value = [...files.value, create(AttachmentSchema, { name: file.name, content })];
    }
  }

  return (
    <footer>
      {chat.problem.value && (
        <p class="note bad" role="alert">
          {chat.problem.value}
        </p>
      )}
      {!underWay && suggestions.length > 0 && (
        <fieldset class="chips" aria-label="Suggestions" disabled={acting}>
          {suggestions.map((suggestion) => (
            <button type="button" key={suggestion} onClick={() => chat.send(suggestion)}>
              {suggestion}
            </button>
          ))}
        </fieldset>
      )}
      <textarea
        ref={box}
        aria-label="Message"
        placeholder={underWay ? "Add something while it works" : "Describe a change"}
        value={text.value}
        onInput={(event) => (text.value = event.currentTarget.value)}
        onPaste={(event) => attach([...(event.clipboardData?.files ?? [])])}
        onKeyDown={(event) => {
          if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
          event.preventDefault();
          send();
        }}
      />
      <fieldset>
        <input
          ref={picker}
          type="file"
          multiple
          hidden
          onChange={({ currentTarget: input }) => {
            attach([...(input.files ?? [])]);
            input.value = ""; // So that the same file can be chosen again.
          }}
        />
        <button type="button" disabled={underWay} onClick={() => picker.current?.click()}>
          Attach
        </button>
        {files.value.map((file) => (
          <button
            type="button"
            class="tag"
            aria-label={`Remove ${file.name}`}
            onClick={() => (files.value = files.value.filter((other) => other !== file))}
          >
            {file.name} ×
          </button>
        ))}
        <span class="gap" />
        {latest?.state === TurnState.RUNNING && (
          <button type="button" disabled={acting} onClick={() => chat.cancel(latest)}>
            Cancel
          </button>
        )}
        <button type="button" class="primary" disabled={!canSend} onClick={send}>
          {underWay ? "Steer" : "Send"}
        </button>
      </fieldset>
    </footer>
  );
}

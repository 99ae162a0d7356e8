import { useSignal } from "@preact/signals";
import { useEffect, useRef } from "preact/hooks";
import { CopyButton, ignoreSecondClick, Note, Problem, ProblemOf, Yaml } from "../parts";
import type { Conversation } from "../state/conversation";
import { dropFile, keepFile } from "../state/kept";
import type { Outbox, Target } from "../state/outbox";

const MAX_BYTES = 15 << 20; // The service does not read a request of over 16 MiB.

const COMMANDS = {
  "/check": "List errors and warnings",
  "/fix": "Propose the obvious repairs",
  "/undo": "Take back the last change",
  "/help": "Explain the commands",
};

/** The one box takes whatever the chat can use now, and says what that is. */
const WORDS: Record<Target["as"], { invitation: string; button: string }> = {
  message: { invitation: "Describe a change, or type / for commands", button: "Send" },
  steering: { invitation: "Add something while it works", button: "Steer" },
  guidance: { invitation: "Tell it what to do instead", button: "Send and go on" },
};

export function Composer({ chat, suggestions }: { chat: Conversation; suggestions: string[] }) {
  const { outbox, live } = chat;
  const { text, files, correction, problem } = outbox.typed;
  const target = chat.target.value;
  const isIdle = target.as === "message";
  const isBusy = Boolean(outbox.sending.value) || chat.action.busy.value;
  const corrects =
    target.as === "guidance" && correction?.turnId === target.turnId && correction?.sequence === target.sequence;
  const isKnown = Boolean(live.value) || chat.isGone.value;
  const obstacle = isKnown ? obstacleTo(outbox, target, corrects) : "";
  const canSend = Boolean(isKnown && !isBusy && !obstacle && (text.trim() || corrects));
  const commands = Object.entries(COMMANDS).filter(([name]) => isIdle && text && name.startsWith(text));

  const box = useRef<HTMLTextAreaElement>(null);
  const picker = useRef<HTMLInputElement>(null);
  // A button that was used goes away, and would take the keyboard's place in the page with it.
  const wasBusy = useRef(false);
  const isActing = isBusy || chat.cancelling.busy.value;
  useEffect(() => {
    const isLost = wasBusy.current && !isActing && !document.activeElement?.matches(":is(body *):not(:disabled)");
    if (isLost && matchMedia("(pointer: fine)").matches) box.current?.focus();
    wasBusy.current = isActing;
  }, [isActing]);

  function sendCommand(name: string) {
    outbox.edit({ text: name });
    chat.send();
  }

  const tooLarge = useSignal("");
  function attach(chosen: File[]) {
    tooLarge.value = "";
    for (const file of chosen) {
      const { files } = outbox.typed;
      const bytes = files.reduce((sum, { size }) => sum + size, file.size);
      if (bytes <= MAX_BYTES) outbox.edit({ files: [...files, keepFile(file)] });
      else tooLarge.value += `${file.name} was not attached: a message's files may have 15 MiB in all. `;
    }
  }

  return (
    <div class="composer stack" onClickCapture={ignoreSecondClick}>
      <Problem text={problem} onDismiss={() => outbox.edit({ problem: "" })} />
      <Problem text={tooLarge.value} onDismiss={() => (tooLarge.value = "")} />
      <ProblemOf action={chat.action} />
      <ProblemOf action={chat.cancelling} />
      <EarlierProposal chat={chat} />
      {correction && (
        <>
          {live.value && !corrects && (
            <Note>That pause is over, so this draft cannot be sent. Copy what you need from it.</Note>
          )}
          <Yaml
            name="Corrected draft"
            text={correction.yaml}
            onInput={(yaml) => outbox.edit({ correction: { ...correction, yaml } })}
          />
          <div class="row">
            <button type="button" onClick={() => outbox.edit({ correction: undefined })}>
              Discard the correction
            </button>
            <CopyButton text={correction.yaml} />
          </div>
        </>
      )}
      {isIdle && (commands.length > 0 || suggestions.length > 0) && (
        <fieldset
          class={commands.length ? "chips commands" : "chips"}
          aria-label={commands.length ? "Commands" : "Suggestions"}
          disabled={isBusy || !live.value}
        >
          {commands.map(([name, meaning]) => (
            <button type="button" key={name} onClick={() => sendCommand(name)}>
              <strong>{name}</strong> {meaning}
            </button>
          ))}
          {!commands.length &&
            suggestions.map((suggestion) => (
              <button type="button" key={suggestion} onClick={() => chat.send(suggestion)}>
                {suggestion}
              </button>
            ))}
        </fieldset>
      )}
      <textarea
        ref={box}
        aria-label="Message"
        placeholder={WORDS[target.as].invitation}
        value={text}
        onInput={(event) => outbox.edit({ text: event.currentTarget.value })}
        onPaste={({ clipboardData: pasted }) => {
          // Cells or words from an office program come with a picture of themselves.
          if (pasted && !pasted.types.includes("text/plain")) attach([...pasted.files]);
        }}
        onKeyDown={(event) => {
          // Safari ends an input method's composition before the Enter that confirms it, and gives that key code 229.
          if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229) return;
          event.preventDefault();
          if (canSend && !event.repeat) chat.send();
        }}
      />
      {obstacle && <small role="status">{obstacle}</small>}
      <div class="row">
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
        {isIdle && (
          <button type="button" onClick={() => picker.current?.click()}>
            Attach
          </button>
        )}
        {files.map((file) => (
          <button
            type="button"
            key={file.id}
            class="tag accent"
            aria-label={`Remove ${file.name}`}
            onClick={() => {
              outbox.edit({ files: files.filter((other) => other !== file) });
              dropFile(file);
            }}
          >
            {file.name} ×
          </button>
        ))}
        <AutoAccept chat={chat} />
        <span class="gap" />
        {target.as === "steering" && (
          <button type="button" disabled={chat.cancelling.busy.value} onClick={() => chat.cancel(chat.latest.value!)}>
            Cancel
          </button>
        )}
        <button type="button" class="primary" disabled={!canSend} onClick={() => chat.send()}>
          {chat.isGone.value ? "Send as a new chat" : WORDS[target.as].button}
        </button>
      </div>
    </div>
  );
}

/** Why what is in the box cannot be sent now. */
function obstacleTo({ typed }: Outbox, { as }: Target, corrects: boolean): string {
  if (as === "message") return typed.files.length && !typed.text.trim() ? "Say what to do with the files." : "";
  if (typed.files.length) return "Files can be sent once this turn has ended.";
  if (/^\/[a-z]+$/i.test(typed.text.trim())) return "Commands work once this turn has ended.";
  return as === "guidance" && typed.correction && !corrects ? "Discard the old correction first." : "";
}

function AutoAccept({ chat }: { chat: Conversation }) {
  const stored = chat.live.value?.chat;
  if (!stored) return null;
  return (
    <label class="quiet" title="Accept this chat's later proposals at once, unless something holds them">
      <input
        type="checkbox"
        checked={stored.autoAccept}
        onClick={(event) => {
          event.preventDefault(); // The box shows what the service has, not what was clicked.
          chat.setAutoAccept(!stored.autoAccept);
        }}
      />{" "}
      Auto-accept
    </label>
  );
}

/** Later replies can push a waiting proposal out of sight. */
function EarlierProposal({ chat }: { chat: Conversation }) {
  const pending = chat.live.value?.pending;
  if (!pending || pending.turnId === chat.latest.value?.turnId || chat.target.value.as !== "message") return null;
  async function show() {
    while (!document.getElementById(pending!.proposalId) && chat.live.value?.hasEarlier) await chat.showEarlier();
    document.getElementById(pending!.proposalId)?.focus();
  }
  return (
    <button type="button" class="link" onClick={show}>
      Go to the proposal above, which still waits for you
    </button>
  );
}

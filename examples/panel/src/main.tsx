// The page around the chat: the workflows and incidents, and which chat is open. Your product has its own.

import { signal } from "@preact/signals";
import { render } from "preact";
import { useEffect, useMemo } from "preact/hooks";
import { reconnecting } from "./api";
import { Chat } from "./Chat";
import { Conversation, type Place } from "./conversation";
import { Incidents } from "./Incidents";
import { titleOf, Workflows } from "./Workflows";

const root = document.getElementById("panel")!;
/** When a script plays the model, `make panel` lists the messages that it knows. */
const script: string[] | undefined = root.dataset.script && JSON.parse(root.dataset.script);

// The open chat is in the address, so it survives a reload.
const fromAddress = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1))) as Partial<Place>;
const address = (to: Place) => `#${new URLSearchParams(Object.entries(to).filter(([, value]) => value))}`;
const place = signal(fromAddress());
addEventListener("hashchange", () => {
  place.value = fromAddress();
});

function open(to: Place) {
  history.pushState(null, "", address(to));
  place.value = to;
}

function Page() {
  const { workflow } = place.value;
  return (
    <div class="page">
      {script && (
        <p class="banner">
          <strong>A script plays the model</strong>, since no ANTHROPIC_API_KEY is set. All the rest is real.
        </p>
      )}
      <aside>
        <h1>Workflow Copilot</h1>
        <Workflows current={workflow} onOpen={open} />
        <Incidents current={place.value.incident} onOpen={open} />
      </aside>
      <main>
        {workflow ? <OpenChat at={place.value as Place} /> : <p class="empty">Choose a workflow, or paste one.</p>}
      </main>
      <p class="toast" role="status">
        {reconnecting.value && "The connection is lost. Reconnecting…"}
      </p>
    </div>
  );
}

function OpenChat({ at }: { at: Place }) {
  const { chat, key } = useMemo(() => ({ chat: new Conversation(at), key: Symbol() }), [at]);
  const chatId = chat.chatId.value;
  useEffect(() => {
    if (chatId) history.replaceState(null, "", address({ ...at, chat: chatId }));
  }, [at, chatId]);
  useEffect(() => document.querySelector("main")?.scrollIntoView(), [at]); // In a narrow window it is below the lists.
  return (
    <>
      <header>
        <h2>{titleOf(at.workflow)}</h2>
        <button type="button" onClick={() => open({ workflow: at.workflow, chat: "new" })}>
          New chat
        </button>
      </header>
      <Chat key={key} chat={chat} suggestions={script} />
    </>
  );
}

render(<Page />, root);

import { useEffect, useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { Connection, ignoreSecondClick, Missing } from "../parts";
import { Conversation } from "../state/conversation";
import { Outbox, type Place } from "../state/outbox";
import { Composer } from "./Composer";
import { Bubble, TurnCard } from "./TurnCard";

interface Props extends Place {
  /** Called when a message has started a chat. Pass its id as `chatId` from then on. */
  onStarted: (chatId: string) => unknown;
  /** Messages that one click sends. */
  suggestions?: string[];
}

/** The panel itself: one chat, or the start of a new one. */
export function Chat({ workflowId, chatId, incidentId, onStarted, suggestions = [] }: Props) {
  const chat = useMemo(() => new Conversation({ workflowId, chatId, incidentId }), [workflowId, chatId, incidentId]);
  const { live, outbox, action } = chat;
  useEffect(() => chat.follow(), [chat]);
  useLayoutEffect(() => {
    outbox.onAnswered = async (started) => void (await (started ? onStarted(started) : live.refresh()));
    return () => (outbox.onAnswered = undefined);
  });

  const exchanges = chat.exchanges.value;
  const [sending, isSlow] = [outbox.sending.value, outbox.isSlow.value];
  const log = useStayAtEnd([chat, sending]);
  // The chat can have the message before the answer that says so has come.
  const messages = chat.messages.value;
  const isStored = messages.some(({ requestId }) => requestId === sending?.requestId);
  useLayoutEffect(() => {
    if (isStored && isSlow) outbox.stopTrying();
    Outbox.confirm(messages);
  }, [messages, sending, isSlow]);

  async function showEarlier() {
    const place = log.current!.querySelector("article");
    await chat.showEarlier();
    requestAnimationFrame(() => place?.scrollIntoView({ block: "center" }));
  }

  return (
    <div class="copilot chat">
      <Connection />
      <div
        class="log"
        role="log"
        aria-label="Chat"
        aria-busy={Boolean((!live.value && !live.error) || sending || action.busy.value)}
        // biome-ignore lint/a11y/noNoninteractiveTabindex: The keyboard can only scroll what it can focus.
        tabIndex={0}
        ref={log}
        onClickCapture={ignoreSecondClick}
      >
        <div class="stack">
          <Missing live={live} />
          {live.value?.hasEarlier && (
            <button type="button" class="link" onClick={showEarlier}>
              Show earlier messages
            </button>
          )}
          {!chatId && !sending && <p class="empty">Describe a change. The workflow changes only when you accept it.</p>}
          {exchanges.map((exchange) => (
            <TurnCard key={exchange.turn.turnId} chat={chat} exchange={exchange} />
          ))}
          {!isStored && <OnItsWay outbox={outbox} />}
        </div>
      </div>
      <Composer chat={chat} suggestions={suggestions} />
    </div>
  );
}

function OnItsWay({ outbox }: { outbox: Outbox }) {
  const sending = outbox.sending.value;
  if (!sending) return null;
  return (
    <Bubble text={sending.text || "The corrected draft"} notes={sending.files.map(({ name }) => `Attached: ${name}`)}>
      <small>{outbox.isSlow.value ? "The service has not confirmed this yet. Still trying…" : "Sending…"}</small>
      {outbox.isSlow.value && (
        <button type="button" onClick={() => outbox.stopTrying()}>
          Stop trying
        </button>
      )}
    </Bubble>
  );
}

/** Keeps the log at its end as it grows, unless the user has scrolled up to read. A change in `causes` goes there. */
function useStayAtEnd(causes: unknown[]) {
  const log = useRef<HTMLDivElement>(null);
  const atEnd = useRef(true);
  const known = useRef({ top: 0, size: "" });
  const measure = (element: Element) => ({
    top: element.scrollTop,
    size: `${element.scrollHeight} ${element.clientHeight}`,
  });
  const toEnd = () => {
    if (!log.current) return;
    if (atEnd.current) log.current.scrollTo(0, log.current.scrollHeight);
    known.current = measure(log.current);
  };
  useLayoutEffect(() => {
    const element = log.current!;
    element.onscroll = () => {
      const isNearEnd = element.scrollHeight - element.scrollTop - element.clientHeight < 40;
      // A log that shrinks scrolls up too, so only a move with no change of size is the user's.
      const now = measure(element);
      if (isNearEnd || (now.top < known.current.top && now.size === known.current.size)) atEnd.current = isNearEnd;
      known.current = now;
      // When a card above folds, the browser would scroll up to keep its place, which looks like the user's doing.
      element.style.overflowAnchor = atEnd.current ? "none" : "";
    };
    // What a user unfolds should stay where it is.
    element.onclick = ({ target }) => {
      if ((target as Element).closest("summary, .link")) atEnd.current = false;
    };
    const sizes = new ResizeObserver(toEnd);
    sizes.observe(element);
    sizes.observe(element.firstElementChild!);
    return () => sizes.disconnect();
  }, []);
  useLayoutEffect(() => {
    atEnd.current = true;
    toEnd();
  }, causes);
  return log;
}

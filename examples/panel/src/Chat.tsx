import { useEffect, useLayoutEffect, useRef } from "preact/hooks";
import { Composer } from "./Composer";
import type { Conversation } from "./conversation";
import { Bubble, TurnCard } from "./TurnCard";

const ABOUT_AN_INCIDENT = "Why do these runs fail? Fix it if you can.";

/** The panel itself. `suggestions` are messages that one click sends. */
export function Chat({ chat, suggestions = [] }: { chat: Conversation; suggestions?: string[] }) {
  useEffect(() => {
    chat.open();
    return () => chat.close();
  }, [chat]);

  // Stay at the end as the chat grows, unless the user has scrolled up to read.
  const log = useRef<HTMLDivElement>(null);
  const atEnd = useRef(true);
  const [turns, unsent] = [chat.turns.value, chat.unsent.value];
  useLayoutEffect(() => {
    if (atEnd.current || unsent) log.current?.scrollTo(0, log.current.scrollHeight);
  });

  const isEmpty = !turns.length && !chat.acting.value;
  return (
    <>
      <div
        class="log"
        role="log"
        aria-label="Chat"
        aria-busy={chat.acting.value}
        ref={log}
        onScroll={({ currentTarget: { scrollHeight, scrollTop, clientHeight } }) => {
          atEnd.current = scrollHeight - scrollTop - clientHeight < 40;
        }}
      >
        {isEmpty && <p class="empty">Describe a change. Nothing is stored until you accept it.</p>}
        {turns.map((turn) => (
          <TurnCard key={turn.turnId} chat={chat} turn={turn} />
        ))}
        {unsent && <Bubble text={unsent.message} notes={["Sending…"]} />}
      </div>
      <Composer chat={chat} suggestions={isEmpty && chat.place.incident ? [ABOUT_AN_INCIDENT] : suggestions} />
    </>
  );
}

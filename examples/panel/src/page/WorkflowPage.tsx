import { useSignal } from "@preact/signals";
import { useLayoutEffect, useMemo } from "preact/hooks";
import type { Chat as StoredChat } from "../../gen/workflow_copilot/v1/copilot_pb";
import { Chat } from "../chat/Chat";
import { Missing, Time } from "../parts";
import { reasonOf } from "../state/api";
import { chatsOf, latestChatOf, titleOf, versionOf } from "../state/lists";
import type { Live } from "../state/live";
import { Outbox } from "../state/outbox";
import { type Address, chatAddress, href, settle } from "./address";
import { Costs } from "./Costs";
import { Body, Head, Stranded } from "./Frame";
import { matches, standingOf, waitsForPerson } from "./labels";
import { Entries, type Entry, Search } from "./Sidebar";
import { scriptedMessages } from "./script";
import { editOf, StrandedEdit, WorkflowText } from "./WorkflowText";

export function WorkflowPage({ at, workflowId }: { at: Address; workflowId: string }) {
  const chats = useMemo(() => chatsOf({ workflowId }), [workflowId]);
  const version = useMemo(() => versionOf(workflowId), [workflowId]);
  if (reasonOf(version.error) === "WORKFLOW_NOT_FOUND") {
    return (
      <>
        <Head title="No such workflow" />
        <Body name="Workflow">
          <Missing live={version} />
          <Stranded where={(place) => place.workflowId === workflowId} />
          <StrandedEdit workflowId={workflowId} />
        </Body>
      </>
    );
  }
  const view = (["chats", "text", "costs"] as const).find((known) => known === at.view) ?? "chat";
  // A chat that starts behind another view must not be taken for a new one, or its message would seem lost.
  const isStarting = at.chat === "new" && Outbox.of({ workflowId }).sending.value;
  const tab = (name: string, to: Address["view"]) => ({
    name,
    to: { ...at, chat: isStarting ? undefined : at.chat, view: to },
    isOpen: view === (to ?? "chat"),
  });
  const count = chats.value ? ` (${chats.value.length})` : "";
  return (
    <>
      <Head
        title={titleOf(workflowId)}
        tabs={[
          tab("Chat", undefined),
          tab(`All chats${count}`, "chats"),
          tab(editOf(workflowId).value ? "Text (not saved)" : "Text", "text"),
          tab("Costs", "costs"),
        ]}
      >
        {version.value && <small>Version {version.value}</small>}
        <a class="button" href={href({ workflow: workflowId, chat: "new" })}>
          New chat
        </a>
      </Head>
      {view === "chat" && <OpenChat at={at} workflowId={workflowId} chats={chats} />}
      {view === "chats" && <AllChats workflowId={workflowId} chats={chats} />}
      {view === "text" && <WorkflowText workflowId={workflowId} />}
      {view === "costs" && <Costs workflowId={workflowId} />}
    </>
  );
}

const boxesOf = (workflowId: string) => Outbox.inUse().filter(({ place }) => place.workflowId === workflowId);

/** With no chat in the address, it opens the one that has unsent text, or else the user's latest. */
function OpenChat({ at, workflowId, chats }: { at: Address; workflowId: string; chats: Live<StoredChat[]> }) {
  const latest = useMemo(() => latestChatOf(workflowId), [workflowId, at.chat]);
  const unsent = boxesOf(workflowId).find(({ place }) => !place.incidentId);
  const chat = at.chat || (unsent ? unsent.place.chatId || "new" : latest.value);
  const stored = chats.value?.find(({ chatId }) => chatId === chat);
  useLayoutEffect(() => {
    if (stored?.incidentId) {
      Outbox.of({ workflowId, chatId: chat }).moveTo(Outbox.of(stored));
      settle(chatAddress(stored));
    } else if (chat && !at.chat) settle({ ...at, chat });
  });
  if (chat === undefined) {
    return (
      <Body name="Chat">
        <Missing live={latest} />
      </Body>
    );
  }
  return (
    <Chat
      workflowId={workflowId}
      chatId={chat === "new" ? "" : chat}
      onStarted={(chatId) => settle({ workflow: workflowId, chat: chatId })}
      suggestions={scriptedMessages(titleOf(workflowId))}
    />
  );
}

/** Those that wait for a person come first. */
function AllChats({ workflowId, chats }: { workflowId: string; chats: Live<StoredChat[]> }) {
  const search = useSignal("");
  const boxes = boxesOf(workflowId);
  const entries = (chats.value ?? [])
    .filter(({ title, actor }) => matches(search.value, `${title} ${actor}`))
    .sort((a, b) => Number(waitsForPerson(b)) - Number(waitsForPerson(a)))
    .map((chat): Entry => {
      const hasUnsent = boxes.some(({ place }) => href(chatAddress(place)) === href(chatAddress(chat)));
      const facts = [chat.incidentId && "An incident's chat", chat.actor, hasUnsent && "Has unsent text"].filter(
        Boolean,
      );
      const detail = (
        <>
          <Time of={chat.updateTime} />
          {facts.map((fact) => ` · ${fact}`)}
        </>
      );
      return { to: chatAddress(chat), title: chat.title, detail, label: standingOf(chat) };
    });
  return (
    <Body name="All chats">
      <Search name="Search chats" words={search} />
      <Missing live={chats} />
      {chats.value && !entries.length && <p class="quiet">{chats.value.length ? "Nothing matches." : "None yet."}</p>}
      <Entries entries={entries} first={20} />
    </Body>
  );
}

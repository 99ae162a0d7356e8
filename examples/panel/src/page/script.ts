// When a script plays the model, `make panel` lists the messages that it knows, by the title of the workflow.

const listed = document.getElementById("panel")!.dataset.script;
export const script: Record<string, string[]> | undefined = listed ? JSON.parse(listed) : undefined;

export function scriptedMessages(title: string): string[] {
  return Object.entries(script ?? {})
    .filter(([key]) => key === title || !key)
    .sort(([a], [b]) => b.length - a.length)
    .flatMap(([, messages]) => messages);
}

import { signal } from "@preact/signals";
import { type Call, persist, SLOW_TIMEOUT_MS, sleep, TIMEOUT_MS } from "./api";
import { describe } from "./problems";

/** Long enough for a second try after a connection that has gone silent. */
const GIVE_UP_MS = TIMEOUT_MS + 5000;

/** What some buttons do: one call at a time, and then a read of what is true now. */
export class Action {
  readonly busy = signal(false);
  readonly problem = signal("");

  constructor(private readonly shows?: { refresh(): Promise<void> }) {}

  /** `call` must be safe to repeat. It is given up after a while, so that a click cannot take effect much later. */
  async run(call: (options: Call) => Promise<unknown>) {
    if (this.busy.value) return;
    [this.busy.value, this.problem.value] = [true, ""];
    const options = { signal: AbortSignal.timeout(SLOW_TIMEOUT_MS) };
    try {
      await persist(() => call(options), AbortSignal.timeout(GIVE_UP_MS));
    } catch (error) {
      this.problem.value = describe(error);
    }
    await Promise.race([this.shows?.refresh(), sleep(2000)]);
    this.busy.value = false;
  }
}

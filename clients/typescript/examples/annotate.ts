// An annotation tool for the terminal: node dist/examples/annotate.js ADDRESS SESSION_ID LABELER
import { createInterface } from "node:readline";

import { Answer, connect, type Pair } from "battleship-client";

const ANSWERS = new Map([
  ["y", Answer.MATCH],
  ["n", Answer.NON_MATCH],
  ["u", Answer.UNSURE],
]);

const [address, sessionId, labeler] = process.argv.slice(2);
const client = connect(address);
const terminal = createInterface({ input: process.stdin });
const lines = terminal[Symbol.asyncIterator]();

/** The labeler's answer, or undefined once they want to stop. */
async function ask(pair?: Pair): Promise<Answer | undefined> {
  console.table({ left: pair?.left?.values, right: pair?.right?.values });
  for (;;) {
    console.log("The same? [y]es, [n]o, [u]nsure, [q]uit");
    const line = await lines.next();
    const key = line.done ? "q" : line.value.trim().toLowerCase();
    if (key === "q" || ANSWERS.has(key)) return ANSWERS.get(key);
  }
}

/** Labels one batch, and tells whether to go on. */
async function labelBatch(): Promise<boolean> {
  const { pairs, leaseId } = await client.nextBatch({ sessionId, labeler, size: 10 });
  for (const { pair } of pairs) {
    const answer = await ask(pair);
    if (answer === undefined) {
      await client.releaseLease({ sessionId, leaseId });
      return false;
    }
    const labels = [{ pair, answer }];
    const { labelCount } = await client.submitLabels({ sessionId, labeler, labels });
    console.log(`Decided so far: ${labelCount}`);
  }
  return pairs.length > 0;
}

while (await labelBatch());
terminal.close();

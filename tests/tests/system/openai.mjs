// The official SDK against the bridge whose origin is the argument.
import assert from "node:assert/strict";
import OpenAI from "openai";

const client = new OpenAI({ baseURL: `${process.argv[1]}/v1`, apiKey: "any", maxRetries: 0 });
const [{ id: model }] = (await client.models.list()).data;
const ask = (content) => ({ model, messages: [{ role: "user", content }], temperature: 0, max_tokens: 7 });
const france = ask("What is the capital of France?");

const whole = await client.chat.completions.create(france);
assert.equal(whole.choices[0].message.content, "The capital of France is Paris.");
assert.equal(whole.usage.completion_tokens, 7);

const pieces = [];
const stream = client.chat.completions.stream(france).on("content", (piece) => pieces.push(piece));
assert.equal(await stream.finalContent(), "The capital of France is Paris.");
assert.equal(pieces.length, 7);

const overflow = client.chat.completions.create(ask("word ".repeat(9000)));
await assert.rejects(overflow, { status: 400, code: "context_length_exceeded" });

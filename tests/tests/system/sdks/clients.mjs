// Stands before each file of checks. The argument is the bridge's origin.
import assert from "node:assert/strict";
import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";

const options = { apiKey: "any", maxRetries: 0 };
const openai = new OpenAI({ ...options, baseURL: `${process.argv[1]}/v1` });
const anthropic = new Anthropic({ ...options, baseURL: process.argv[1] });
const [{ id: model }] = (await openai.models.list()).data;
const user = (content) => ({ role: "user", content });

// Each API whole, and through its SDK's own accumulator.
const chats = [
  (body) => openai.chat.completions.create({ model, ...body }),
  (body) => openai.chat.completions.stream({ model, stream_options: { include_usage: true }, ...body }).finalChatCompletion(),
];
const responses = [
  (body) => openai.responses.create({ model, ...body }),
  (body) => openai.responses.stream({ model, ...body }).finalResponse(),
];
const messages = [
  (body) => anthropic.messages.create({ model, max_tokens: 300, ...body }),
  (body) => anthropic.messages.stream({ model, max_tokens: 300, ...body }).finalMessage(),
];

const name = "set_lamp";
const schema = { type: "object", properties: { on: { type: "boolean" } }, required: ["on"], additionalProperties: false };
const chatTools = [{ type: "function", function: { name, parameters: schema, strict: true } }];
const responsesTools = [{ type: "function", name, parameters: schema, strict: true }];
const messagesTools = [{ name, input_schema: schema }];

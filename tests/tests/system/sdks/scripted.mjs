const blink = user("Blink the lamp.");
const [onAndOff, blinked] = [[{ on: true }, { on: false }], "It blinked: 世界 é."];
const tooLong = [user("x".repeat(2048))];

for (const chat of chats) {
  const body = { tools: chatTools, reasoning_effort: "low" };
  const first = await chat({ ...body, messages: [blink] });
  const { message } = first.choices[0];
  assert.equal(message.content, "Blinking.");
  assert.deepEqual(message.tool_calls.map((call) => JSON.parse(call.function.arguments)), onAndOff);
  const results = message.tool_calls.map(({ id }) => ({ role: "tool", tool_call_id: id, content: "switched" }));
  const second = await chat({ ...body, messages: [blink, message, ...results] });
  assert.equal(second.choices[0].message.content, blinked);
  assert.ok(second.usage.prompt_tokens_details.cached_tokens >= first.usage.prompt_tokens);

  await assert.rejects(chat({ messages: tooLong }), { status: 400, code: "context_length_exceeded" });
}

for (const respond of responses) {
  const body = { tools: responsesTools, reasoning: { effort: "low" } };
  const first = await respond({ ...body, input: [blink] });
  const [reasoning, text, ...calls] = first.output;
  assert.deepEqual([reasoning.content[0].text, text.content[0].text], ["On, then off.", "Blinking."]);
  assert.deepEqual(calls.map((call) => JSON.parse(call.arguments)), onAndOff);
  const input = calls.map(({ call_id }) => ({ type: "function_call_output", call_id, output: "switched" }));
  const second = await respond({ ...body, input, previous_response_id: first.id });
  assert.equal((await openai.responses.retrieve(second.id)).output_text, blinked);
  assert.equal((await openai.responses.inputItems.list(first.id)).data[0].role, "user");

  await openai.responses.delete(first.id);
  await assert.rejects(openai.responses.retrieve(first.id), OpenAI.NotFoundError);
  await assert.rejects(respond({ input, previous_response_id: first.id }), { code: "previous_response_not_found" });
  await assert.rejects(respond({ input: tooLong }), { status: 400, code: "context_length_exceeded" });
}

for (const message of messages) {
  const body = { tools: messagesTools, thinking: { type: "adaptive" } };
  const { content } = await message({ ...body, messages: [blink] });
  const [thinking, text, ...calls] = content;
  assert.deepEqual([thinking.thinking, text.text], ["On, then off.", "Blinking."]);
  assert.deepEqual(calls.map((call) => call.input), onAndOff);
  const results = calls.map(({ id }) => ({ type: "tool_result", tool_use_id: id, content: "switched" }));
  const second = await message({ ...body, messages: [blink, { role: "assistant", content }, user(results)] });
  assert.deepEqual([second.content[1].text, second.stop_reason], [blinked, "end_turn"]);

  await assert.rejects(message({ messages: tooLong }), { status: 400, message: /prompt is too long: \d+ tokens > 2016/ });
  await assert.rejects(message({ messages: [] }), Anthropic.BadRequestError);
}
assert.equal((await anthropic.models.list()).data[0].max_input_tokens, 2048);

const france = { messages: [user("What is the capital of France?")], temperature: 0 };
const paris = "The capital of France is Paris.";
const lamp = [user("Switch the lamp on.")];
const assertLamp = (value) => assert.match(JSON.stringify(value), /^{"on":(true|false)}$/);

for (const chat of chats) {
  const text = await chat({ ...france, max_tokens: 7, n: 2, logprobs: true, top_logprobs: 3 });
  assert.deepEqual(text.choices.map((choice) => choice.message.content), [paris, paris]);
  assert.deepEqual(text.choices[1].logprobs.content.map((token) => token.top_logprobs.length), Array(7).fill(3));
  assert.equal(text.usage.completion_tokens, 14);

  const call = await chat({ messages: lamp, tools: chatTools, tool_choice: "required", parallel_tool_calls: false });
  assert.equal(call.choices[0].finish_reason, "tool_calls");
  assertLamp(JSON.parse(call.choices[0].message.tool_calls[0].function.arguments));

  const value = await chat({ messages: lamp, response_format: { type: "json_schema", json_schema: { name, schema } } });
  assertLamp(JSON.parse(value.choices[0].message.content));
}

for (const respond of responses) {
  const text = await respond({ input: france.messages, temperature: 0, max_output_tokens: 7 });
  assert.deepEqual([text.output[0].content[0].text, text.status], [paris, "incomplete"]);
  const { input_tokens } = await openai.responses.inputTokens.count({ model, input: france.messages });
  assert.equal(input_tokens, text.usage.input_tokens);

  const call = await respond({ input: lamp, tools: responsesTools, tool_choice: { type: "function", name }, max_tool_calls: 1 });
  assertLamp(JSON.parse(call.output[0].arguments));

  const value = await respond({ input: lamp, text: { format: { type: "json_schema", name, schema } } });
  assertLamp(JSON.parse(value.output[0].content[0].text));
}

for (const message of messages) {
  const text = await message({ ...france, stop_sequences: ["ance is"] });
  assert.deepEqual([text.content[0].text, text.stop_sequence], ["The capital of Fr", "ance is"]);
  const { input_tokens } = await anthropic.messages.countTokens({ model, messages: france.messages });
  assert.equal(input_tokens, text.usage.input_tokens + text.usage.cache_read_input_tokens);

  const begun = [...france.messages, { role: "assistant", content: "The capital of France is" }];
  assert.equal((await message({ ...france, messages: begun, max_tokens: 1 })).content[0].text, " Paris");

  const call = await message({ messages: lamp, tools: messagesTools, tool_choice: { type: "any", disable_parallel_tool_use: true } });
  assert.equal(call.stop_reason, "tool_use");
  assertLamp(call.content[0].input);

  const value = await message({ messages: lamp, output_config: { format: { type: "json_schema", schema } } });
  assertLamp(JSON.parse(value.content[0].text));
}

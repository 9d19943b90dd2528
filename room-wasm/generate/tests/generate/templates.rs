//! The dialect of chat templates, and templates that know less than a request holds.

use pooled_generate::fixtures;
use pooled_protocol::problem::Code;
use pooled_protocol::request::{Effort, Reasoning, Request};

use crate::harness::*;

/// What `source` writes in front of the user's message.
fn rendered(source: &str, request: &Request) -> String {
    let assets = with_template(&format!("{source}{{{{ messages[-1].content }}}}"));
    prompt(&assets, request).strip_suffix('?').unwrap().into()
}

#[test]
fn templates_render_as_in_python() {
    let cases = [
        ("  {% if true %}\na\n  {% endif %}\n", "a\n"),
        ("\u{feff}{% if true %}\r\na\r\n{% endif %}", "a\n"),
        ("{{ bos_token }}{{ eos_token }}{{ unknown }}", "∎»"),
        ("{%- generation -%} generation {%- endgeneration %}", "generation"),
        ("{{ ' a,b\n'.strip().split(',')[::-1] | join }}{{ 'ab'.startswith('a') }}", "baTrue"),
        ("{{ '\u{1c}a\u{3000}' | trim }}{{ '\u{1f} b'.lstrip() }}{{ '-c' | trim('-') }}", "abc"),
        ("{% for n in [1, 2] %}{{ n }}{% break %}{% endfor %}", "1"),
        ("{{ tools is iterable }} {{ messages is iterable }}", "False True"),
        ("{{ strftime_now('%d %b %Y') | length }}", "11"),
        (
            r#"{{ {'z': '<é>&"\n', 'a': [none, true]} | tojson }}"#,
            r#"{"z": "<é>&\"\n", "a": [null, true]}"#,
        ),
        ("{{ [1, 2.0, 0.00001, 1e21] | tojson }}", "[1, 2.0, 1e-05, 1e+21]"),
        ("{{ {'a': [1, {}]} | tojson(indent=1) }}", "{\n \"a\": [\n  1,\n  {}\n ]\n}"),
        (
            "{{ {'b': 1, 'a': 2} | tojson(separators=(',', ':'), sort_keys=true) }}",
            r#"{"a":2,"b":1}"#,
        ),
        ("{{ 'é🙂' | tojson(ensure_ascii=true) }}", r#""\u00e9\ud83d\ude42""#),
    ];
    for (source, expected) in cases {
        assert_eq!(rendered(source, &ask("?")), expected);
    }
}

#[test]
fn effort_reaches_a_template_in_its_own_words() {
    let taking = |words: &str| {
        format!(
            "{{% if reasoning_effort and reasoning_effort not in {words} %}}\
             {{{{ raise_exception('no') }}}}{{% endif %}}\
             {{{{ enable_thinking }}}} {{{{ reasoning_effort }}}}"
        )
    };
    let cases = [
        ("['low', 'xhigh']", Some(Effort::High), "True xhigh"),
        ("['low', 'high']", Some(Effort::High), "True high"),
        ("['low', 'high']", Some(Effort::Low), "True low"),
        ("['low', 'high']", Some(Effort::Medium), "True "),
        ("['low', 'high']", None, "True "),
    ];
    for (words, effort, expected) in cases {
        let request = Request { reasoning: Some(Reasoning { effort, budget: None }), ..ask("?") };
        assert_eq!(rendered(&taking(words), &request), expected);
    }
    assert_eq!(rendered(&taking("[]"), &ask("?")), "False ");
}

#[test]
fn reasoning_is_off_unless_asked_for() {
    let always = with_template("{{ messages[0].content }}<think>\n\n");
    assert_eq!(prompt(&always, &ask("a")), "a⟨\n\n⟩\n\n");
    assert_eq!(prompt(&always, &thinking(ask("a"), None)), "a⟨\n");
}

#[test]
fn calls_that_a_template_would_skip_are_spelled_out() {
    let calling = assistant("b", &[["1", "f", r#"{"k":"<|im_end|>"}"#]]);
    let request = Request::new(vec![user("a"), calling, result("1", "x"), user("c")]);
    let expected = "«user\na»\n«assistant\nb\n\n\
        <tool_call>\n{\"name\": \"f\", \"arguments\": {\"k\": \"<|im_end|>\"}}\n</tool_call>»\n\
        «user\n<tool_response>\nx\n</tool_response>\n\nc»\n«assistant\n";
    assert_eq!(prompt(&fixtures::assets(), &request), expected);
}

#[test]
fn a_system_prompt_that_a_template_skips_or_refuses_joins_the_question() {
    for otherwise in ["", "{{ raise_exception('no system') }}"] {
        let template = format!(
            "{{% for m in messages %}}{{% if m.role == 'user' %}}[{{{{ m.content }}}}]\
             {{% else %}}{otherwise}{{% endif %}}{{% endfor %}}"
        );
        let request = Request { system: Some("s".into()), ..ask("a") };
        assert_eq!(prompt(&with_template(&template), &request), "[s\n\na]");
    }
}

#[test]
fn an_exception_is_a_bad_request_with_the_templates_message() {
    let template = with_template(
        "{% if messages[0].role != 'user' %}{{ raise_exception('Not ' + messages[0].content) }}\
         {% endif %}{{ messages[0].content }}",
    );
    let request = Request::new(vec![assistant("<b>", &[]), user("a")]);
    let problem = prompter(&template).count(&request).unwrap_err();
    assert!(problem.code == Code::BadRequest && problem.message.contains("(Not <b>)"), "{problem}");
}

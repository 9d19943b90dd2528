use pooled_protocol::limits::*;
use pooled_protocol::pass::{Values, Wire};
use pooled_protocol::request::{Call, Message, Request};

fn user(text: String) -> Vec<Message> {
    vec![Message::User(text)]
}

/// `fill` makes a request that has the given amount of one thing.
fn check_limit(limit: usize, fill: impl Fn(&mut Request, usize)) {
    let check = |amount| {
        let mut request = Request::new(user("Hi".into()));
        fill(&mut request, amount);
        request.check()
    };
    assert_eq!(check(limit), Ok(()));
    assert!(check(limit + 1).unwrap_err().message.contains(&limit.to_string()));
}

#[test]
fn each_limit_admits_itself_and_no_more() {
    check_limit(MAX_REQUEST_CHARS, |request, n| request.messages = user("é".repeat(n)));
    check_limit(MAX_MESSAGES, |request, n| request.messages = vec![Message::User("".into()); n]);
    check_limit(MAX_PAST_CALLS, |request, n| {
        let calls = vec![Call { id: "c".into(), name: "f".into(), arguments: "{}".into() }; n];
        request.messages.push(Message::Assistant { reasoning: None, text: "".into(), calls });
    });
    check_limit(MAX_STOPS, |request, n| request.stops = vec!["x".into(); n]);
    check_limit(MAX_STOP_CHARS, |request, n| request.stops = vec!["世".repeat(n)]);
    check_limit(MAX_CHOICES.into(), |request, n| request.choices = n as u8);
    check_limit(MAX_TOP_LOGPROBS.into(), |request, n| request.logprobs = Some(n as u8));
    check_limit(2, |request, n| request.sampling.temperature = Some(n as f32));
}

#[test]
fn a_number_that_is_none_is_refused() {
    let mut request = Request::new(user("Hi".into()));
    request.sampling.top_p = Some(f32::NAN);
    assert!(request.check().unwrap_err().message.contains("top_p"));
}

#[test]
fn activations_beyond_f16_travel_as_f32() {
    assert_eq!(Values::pack(&[1.0, -2.0], Wire::F16), Values::F16(vec![0, 0x3c, 0, 0xc0]));
    assert_eq!(Values::pack(&[0.1, 70_000.0], Wire::F16).unpack(), [0.1, 70_000.0]);
}

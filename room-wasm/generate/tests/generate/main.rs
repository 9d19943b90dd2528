#[test]
fn smoke() {
    use pooled_protocol::request::*;
    let p = pooled_generate::Prompter::new(
        &pooled_generate::fixtures::assets(),
        Default::default(),
        2048,
    )
    .unwrap();
    assert_eq!(p.count(&Request::new(vec![Message::User("hi".into())])).unwrap().prompt, Some(21));
}

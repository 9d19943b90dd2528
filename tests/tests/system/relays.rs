//! Relays behind nginx.

use pooled_tests::{Api, Home, Relays, Reply, assert_mentions, eventually, question};

#[tokio::test]
async fn an_answer_outlives_its_relay_and_newcomers_find_the_room_when_that_returns() {
    let mut relays = Relays::start().await;
    let room = relays.open_room().await;
    let first = relays.rooms_at(1).await;
    room.model.will([Reply::Held]);
    let stream = room.api.stream(&question("Hi", 9)).await.past(1).await;
    relays.kill(first).await;
    room.model.release(1);
    assert_eq!(stream.finish().await, "Hello there");

    relays.restart(first).await;
    // Once nginx sends new rooms to it again, the hash alone would send newcomers there too.
    let new_room = async || {
        let _room = relays.open_room().await;
        (relays.rooms_at(first).await > 0).then_some(())
    };
    eventually("a new room at the relay that has returned", new_room).await;
    let home = Home::offline();
    let newcomer = home.serve(room.host.url("invite")).await;
    let api = newcomer.api().when_reachable().await;
    assert_eq!(api.text(&question("Hi", 9)).await, "Hello there");

    relays.kill(1 - first).await;
    assert_eq!(room.api.text(&question("Hi", 9)).await, "Hello there");
    let front = Api::at(&relays.origin);
    assert_mentions(&front.page("/room").await, &["<html"]);
    assert_mentions(&front.page("/metrics").await, &["--metrics-from"]);
}

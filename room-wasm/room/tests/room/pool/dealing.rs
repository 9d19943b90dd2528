//! The dealer alone. A layer takes 10 bytes.

use fastrand::Rng;
use pooled_protocol::pool::{DeviceId, Needs};
use pooled_room::dealer::{Deal, Goal, Player, deal, missing, with_room_to_spare};

fn needs() -> Needs {
    Needs { host: 5, lender: 1, layers: vec![10; 40], read_per_layer: 10 }
}

/// Each with the layers that it fits, and its time for one.
fn players(all: &[(u64, u64)]) -> Vec<Player> {
    let player = |(id, &(layers, layer_micros))| Player {
        id: DeviceId(id),
        pledge: 10 * layers + 5,
        layer_micros,
        hop_micros: if id == 0 { 0 } else { 500 },
        held: 0..0,
    };
    (0..).zip(all).map(player).collect()
}

fn counts(players: &[Player], goal: Goal) -> Vec<usize> {
    let dealt = deal(&needs(), players, &goal).unwrap();
    players.iter().map(|player| dealt.layers(player.id).unwrap_or_default().len()).collect()
}

#[test]
fn the_fewest_and_fastest_devices_get_the_layers() {
    assert_eq!(counts(&players(&[(30, 200), (30, 200), (2, 4_000)]), Goal::Speed), [30, 10, 0]);
    assert_eq!(counts(&players(&[(30, 200), (30, 100), (2, 4_000)]), Goal::Speed), [10, 30, 0]);
    assert_eq!(
        counts(&players(&[(20, 200), (10, 190), (10, 190), (20, 200)]), Goal::Speed),
        [20, 0, 0, 20]
    );
    let mut far = players(&[(20, 200), (20, 100), (20, 200)]);
    far[1].hop_micros = 50_000;
    assert_eq!(counts(&far, Goal::Speed), [20, 0, 20]);
}

#[test]
fn devices_keep_room_for_caches_where_that_costs_little() {
    let comforts = [13, 11].map(|layer| Needs { layers: vec![layer; 40], ..needs() });
    let hosts_share = |all: &[(u64, u64)]| {
        let all = players(all);
        let tight = deal(&needs(), &all, &Goal::Speed).unwrap();
        with_room_to_spare(&comforts, &all, tight).0[0].1.len()
    };
    assert_eq!(hosts_share(&[(30, 200), (30, 200)]), 23);
    assert_eq!(hosts_share(&[(30, 200), (16, 200), (30, 900)]), 27);
    assert_eq!(hosts_share(&[(30, 200), (30, 4_000)]), 30);
}

#[test]
fn by_memory_everyone_gets_a_share() {
    assert_eq!(counts(&players(&[(40, 200), (20, 200), (20, 4_000)]), Goal::Memory), [20, 10, 10]);
    assert_eq!(counts(&players(&[(400, 200), (40, 200), (1, 4_000)]), Goal::Memory), [20, 19, 1]);
}

#[test]
fn ties_keep_layers_where_they_are_and_a_spare_fills_a_gap() {
    let mut all = players(&[(20, 200), (20, 200), (20, 200)]);
    (all[0].held, all[2].held) = (0..20, 20..40);
    assert_eq!(counts(&all, Goal::Speed), [20, 0, 20]);

    let mut all = players(&[(10, 200), (15, 200), (30, 100)]);
    (all[0].held, all[1].held) = (0..10, 25..40);
    let expected =
        [(0, 0..10), (2, 10..25), (1, 25..40)].map(|(id, layers)| (DeviceId(id), layers));
    assert_eq!(deal(&needs(), &all, &Goal::FewestMoves), Some(Deal(expected.into())));
}

#[test]
fn a_deal_covers_the_layers_within_the_pledges_or_says_what_is_missing() {
    let mut rng = Rng::with_seed(1);
    let (mut dealt, mut short) = (0, 0);
    for _ in 0..500 {
        let needs =
            Needs { layers: (0..rng.usize(1..30)).map(|_| rng.u64(5..20)).collect(), ..needs() };
        let sizes: Vec<_> =
            (0..rng.usize(1..6)).map(|_| (rng.u64(..14), rng.u64(1..999))).collect();
        let mut all = players(&sizes);
        let goal = rng.choice([Goal::Speed, Goal::FewestMoves, Goal::Memory]).unwrap();
        let lacking = missing(&needs, &all);
        assert_eq!(deal(&needs, &all, &goal).is_some(), lacking == 0);
        (dealt, short) = (dealt + u32::from(lacking == 0), short + u32::from(lacking > 0));
        all.push(Player { id: DeviceId(9), pledge: lacking, ..all[0].clone() });
        let Deal(ring) = deal(&needs, &all, &goal).unwrap();
        assert!(ring.iter().flat_map(|(_, layers)| layers.clone()).eq(needs.all_layers()));
        for (id, layers) in ring {
            assert!(
                needs.of(id, layers) <= all.iter().find(|player| player.id == id).unwrap().pledge
            );
        }
    }
    assert!(dealt > 100 && short > 100);
}

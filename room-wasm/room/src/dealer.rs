//! Which device runs which layers: a pure function of pledges, speeds, delays and what is held.

use std::ops::Range;

use pooled_protocol::pool::{DeviceId, Needs};

/// A device that can be dealt to.
#[derive(Debug, Clone, PartialEq)]
pub struct Player {
    pub id: DeviceId,
    pub pledge: u64,
    /// A token's time in one layer.
    pub layer_micros: u64,
    /// The time that a lap takes to reach it.
    pub hop_micros: u64,
    /// The layers that it has loaded or cached.
    pub held: Range<u32>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Goal {
    /// The shortest lap.
    Speed,
    /// The least to load, for an answer that waits.
    FewestMoves,
    /// A share for everyone, in proportion to the pledges.
    Memory,
    /// So many layers each, and none for a device that is not named.
    Counts(Vec<(DeviceId, u32)>),
}

/// The ring in its order. The host comes first, perhaps with no layers; spares are left out.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Deal(pub Vec<(DeviceId, Range<u32>)>);

/// Compared in order, and added up over the devices.
type Cost = [u64; 3];

/// The best deal, if the pledges allow any. `players` start with the host.
pub fn deal(needs: &Needs, players: &[Player], goal: &Goal) -> Option<Deal> {
    let (players, layers) = (seat(players), needs.all_layers().end);
    let useful = |player: &Player| player.pledge.min(needs.of(DeviceId::HOST, 0..layers)) as f64;
    let pledged: f64 = players.iter().map(|player| useful(player)).sum();
    let cost = |seat: usize, range: &Range<u32>| {
        let (player, count) = (players[seat], range.len() as u64);
        let (time, moves) = (player.micros(count), player.moves(range));
        // Where all else is equal, the earlier seat takes more.
        let lateness = seat as u64 * count;
        match goal {
            Goal::Speed => Some([time, moves, lateness]),
            Goal::FewestMoves => Some([moves, time, lateness]),
            Goal::Memory => {
                let off = count as f64 - f64::from(layers) * useful(player) / pledged;
                Some([u64::from(count == 0 && seat > 0), (off * off * 1e3) as u64, moves])
            }
            Goal::Counts(counts) => {
                let named = counts.iter().find(|(id, _)| *id == player.id);
                (named.map_or(0, |&(_, count)| u64::from(count)) == count).then_some([0; 3])
            }
        }
    };

    // For each number of layers, the cheapest way for the seats so far to run that many.
    let mut ways: Vec<Option<(Cost, Vec<u32>)>> = vec![None; layers as usize + 1];
    ways[0] = Some(([0; 3], Vec::new()));
    for (seat, player) in players.iter().enumerate() {
        let reach = |end: u32| {
            let fits = |&start: &u32| needs.of(player.id, start..end) <= player.pledge;
            let options = (0..=end).rev().take_while(fits).filter_map(|start| {
                let ((before, ends), own) =
                    ways[start as usize].as_ref().zip(cost(seat, &(start..end)))?;
                Some((std::array::from_fn(|at| before[at] + own[at]), ends))
            });
            let (total, ends): (Cost, _) = options.min_by_key(|&(total, _)| total)?;
            Some((total, [&ends[..], &[end]].concat()))
        };
        ways = (0..=layers).map(reach).collect();
    }
    let (_, ends) = ways.pop()??;
    let ranges = [0].iter().chain(&ends).zip(&ends).map(|(&start, &end)| start..end);
    let dealt = players.iter().map(|player| player.id).zip(ranges);
    Some(Deal(dealt.filter(|(id, range)| *id == DeviceId::HOST || !range.is_empty()).collect()))
}

/// The first of `comforts` that the same devices can meet with a lap at most a tenth longer. A deal
/// for speed alone fills devices to the brim, which leaves nothing for caches or the draft layer.
pub fn with_room_to_spare(comforts: &[Needs], players: &[Player], tight: Deal) -> Deal {
    let seated = players.iter().filter(|player| tight.layers(player.id).is_some());
    let seated: Vec<_> = seated.cloned().collect();
    let mut roomier = comforts.iter().filter_map(|needs| deal(needs, &seated, &Goal::Speed));
    roomier.find(|new| 10 * new.micros(players) <= 11 * tight.micros(players)).unwrap_or(tight)
}

/// The pledge that one more lender would need for a deal.
pub fn missing(needs: &Needs, players: &[Player]) -> u64 {
    needs.missing(players[0].pledge, seat(players)[1..].iter().map(|player| player.pledge))
}

/// The order of the ring: devices follow their layers, and those with none fill the first gap.
fn seat(players: &[Player]) -> Vec<&Player> {
    let (host, lenders) = players.split_first().expect("the host plays");
    let (fresh, mut seats): (Vec<_>, Vec<_>) = lenders.iter().partition(|p| p.held.is_empty());
    seats.sort_by_key(|player| (player.held.start, player.held.end));
    seats.insert(0, host);
    let gap = seats.windows(2).position(|pair| pair[0].held.end < pair[1].held.start);
    let at = gap.map_or(seats.len(), |before| before + 1);
    seats.splice(at..at, fresh);
    seats
}

impl Player {
    /// Its part of a lap.
    fn micros(&self, layers: u64) -> u64 {
        if layers == 0 { 0 } else { layers * self.layer_micros + self.hop_micros }
    }

    /// Each layer that it must fetch counts double, and loading anew what it has counts once.
    fn moves(&self, layers: &Range<u32>) -> u64 {
        let fetched = layers.clone().filter(|layer| !self.held.contains(layer)).count() as u64;
        2 * fetched + u64::from(!layers.is_empty() && *layers != self.held)
    }
}

impl Deal {
    /// The predicted time of a token's lap.
    pub fn micros(&self, players: &[Player]) -> u64 {
        let player = |id| players.iter().find(|player| player.id == id);
        let parts =
            self.0.iter().filter_map(|(id, layers)| Some(player(*id)?.micros(layers.len() as u64)));
        let way_back =
            self.0.last().and_then(|&(id, _)| player(id)).map_or(0, |last| last.hop_micros);
        parts.sum::<u64>() + way_back
    }

    pub fn layers(&self, id: DeviceId) -> Option<Range<u32>> {
        self.0.iter().find(|(dealt, _)| *dealt == id).map(|(_, layers)| layers.clone())
    }

    pub fn ring(&self) -> impl Iterator<Item = DeviceId> {
        self.0.iter().map(|&(id, _)| id)
    }

    /// The devices before and after one of the ring.
    pub fn neighbours(&self, id: DeviceId) -> Option<[DeviceId; 2]> {
        let (at, count) = (self.ring().position(|dealt| dealt == id)?, self.0.len());
        Some([at + count - 1, at + 1].map(|other| self.0[other % count].0))
    }
}

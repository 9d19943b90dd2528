//! Random arrivals, endings, clock steps and reloads, against a plain record of all that happened.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use pooled_api::admission::{Check, Demand, Ledger, Line, MAX_OVERTAKEN, Now, Permit, Used};
use pooled_api::policy::{Amount, Key, Policy};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestCaseResult, TestRng, TestRunner};
use proptest::{collection, option};

use super::{MONDAY, key};

const KEYS: [&str; 4] = ["a", "b", "c", "d"];
const WORKSPACES: [&str; 3] = ["x", "y", "z"];
const WEEK: u64 = 7 * 86_400;
const PARALLEL: usize = 2;

#[derive(Debug, Clone)]
enum Step {
    Arrive {
        key: usize,
        demand: Demand,
    },
    /// One that is open, whether it waits or runs, is answered or leaves. `None` is not counted.
    End {
        which: usize,
        percent: Option<u64>,
    },
    TurnedAway {
        which: usize,
    },
    Pass {
        millis: u64,
    },
    SetCalendar {
        seconds: i64,
    },
    Reload(String),
}

struct Record {
    key: Arc<Key>,
    admitted: u64,
    granted: Demand,
    /// Held while it is open.
    permit: Option<Permit>,
    charge: Option<(Now, u64)>,
    is_sent: bool,
    was_turned_away: bool,
    overtaken: u32,
}

struct World {
    policy: Policy,
    now: Now,
    ledger: Ledger,
    line: Line,
    records: Vec<Record>,
    /// A new policy or a calendar that was set may leave a week past its allowance.
    is_disturbed: bool,
}

fn policy() -> impl Strategy<Value = String> {
    let limit = |name: &'static str, most: u64| {
        let line = move |limit| format!("{name} = {limit}\n");
        option::weighted(0.5, 1..most).prop_map(move |limit| limit.map(line).unwrap_or_default())
    };
    let plan = [
        limit("priority", 4),
        limit("key_concurrency", 6),
        limit("tokens_per_minute", 3_000),
        limit("requests_per_minute", 12),
        limit("tokens_per_week", 9_000),
        limit("requests_per_week", 40),
    ];
    let workspaces = collection::vec((plan, limit("concurrency", 6)), WORKSPACES.len());
    let homes = collection::vec(0..WORKSPACES.len(), KEYS.len());
    (limit("shared_concurrency", 12), workspaces, homes).prop_map(
        |(mut toml, workspaces, homes)| {
            for (name, (plan, own)) in WORKSPACES.iter().zip(workspaces) {
                let plan = plan.concat();
                toml +=
                    &format!("[plans.{name}]\n{plan}[workspaces.{name}]\nplan = '{name}'\n{own}");
            }
            toml.extend(KEYS.iter().zip(homes).map(|(name, home)| key(name, WORKSPACES[home])));
            toml
        },
    )
}

fn step() -> impl Strategy<Value = Step> {
    let percent = option::weighted(0.8, 0..=100u64);
    let demand = (1..200u64, 0..200u64, 1..200u64, 0..300u64, 1..3u64).prop_map(
        |(estimate, limit, prompt, each, choices)| Demand {
            estimate,
            limit,
            prompt,
            each,
            choices,
        },
    );
    prop_oneof![
        60 => (0..KEYS.len(), demand).prop_map(|(key, demand)| Step::Arrive { key, demand }),
        35 => (0..64usize, percent).prop_map(|(which, percent)| Step::End { which, percent }),
        5 => (0..64usize).prop_map(|which| Step::TurnedAway { which }),
        12 => prop_oneof![0..2u64, 0..30_000u64, 59_999..60_002u64].prop_map(|millis| Step::Pass { millis }),
        1 => (-(WEEK as i64)..WEEK as i64).prop_map(|seconds| Step::SetCalendar { seconds }),
        1 => policy().prop_map(Step::Reload),
    ]
}

fn week_of(now: Now) -> i64 {
    (now.unix_seconds as i64 - MONDAY as i64).div_euclid(WEEK as i64)
}

impl Record {
    fn workspace(&self) -> &str {
        &self.key.workspace.as_ref().unwrap().name
    }

    fn priority(&self) -> i64 {
        self.key.workspace.as_ref().unwrap().plan.priority
    }

    fn is_waiting(&self) -> bool {
        self.permit.is_some() && !self.is_sent
    }
}

impl World {
    fn week(&self, workspace: &str) -> Used {
        let own = self.records.iter().filter(|it| it.workspace() == workspace);
        let charges =
            own.filter_map(|it| it.charge).filter(|it| week_of(it.0) == week_of(self.now));
        Used { tokens: charges.clone().map(|it| it.1).sum(), requests: charges.count() as u64 }
    }

    /// With the longest choices that the week's unused tokens allow, or the shortest that are of use.
    fn fitted(&self, key: &Key, demand: Demand) -> Demand {
        let workspace = key.workspace.as_ref().unwrap();
        let allowance = workspace.plan.tokens_per_week.map_or(u64::MAX, |limit| limit.0);
        let before = self.week(&workspace.name).tokens + demand.prompt;
        let mut fitted = demand;
        while fitted.each > 1 && before + fitted.each * fitted.choices > allowance {
            fitted.each -= 1;
            fitted.limit = fitted.limit.min(fitted.each);
        }
        fitted
    }

    /// The code of the first limit that this request would exceed.
    fn verdict(&self, key: &Key, demand: Demand) -> Option<&'static str> {
        let workspace = key.workspace.as_ref().unwrap();
        let (plan, week) = (&workspace.plan, self.week(&workspace.name));
        let is_recent = |time: u64| self.now.steady - time < 60_000;
        let sum = |each: &dyn Fn(&Record) -> u64| self.records.iter().map(each).sum::<u64>();
        let of_key = |it: &Record| u64::from(it.key.hash == key.hash);
        let ours = |it: &Record| u64::from(it.workspace() == &*workspace.name);
        let open = |it: &Record| u64::from(it.permit.is_some());
        let counts = |it: &Record| u64::from(it.permit.is_some() || it.charge.is_some());
        let made = sum(&|it| of_key(it) * counts(it) * u64::from(is_recent(it.admitted)));
        let slots = sum(&|it| ours(it) * open(it));
        let with_open = |size: fn(Demand) -> u64| {
            size(self.fitted(key, demand)) + sum(&|it| ours(it) * open(it) * size(it.granted))
        };
        let recent =
            |it: &Record| it.charge.filter(|it| is_recent(it.0.steady)).map_or(0, |it| it.1);
        let spent = sum(&|it| ours(it) * recent(it));
        let most = |limit: Option<Amount>| limit.map_or(u64::MAX, |limit| limit.0);
        let checks = [
            (made + 1, most(plan.requests_per_minute), "rate_limit_exceeded"),
            (week.requests + slots + 1, most(plan.requests_per_week), "insufficient_quota"),
            (
                week.tokens + with_open(Demand::most),
                most(plan.tokens_per_week),
                "insufficient_quota",
            ),
            (
                sum(&|it| of_key(it) * open(it)) + 1,
                plan.key_concurrency.0,
                "hosted_per_key_concurrency_limit",
            ),
            (slots + 1, workspace.concurrency, "hosted_workspace_concurrency_limit"),
            (sum(&open) + 1, workspace.shared_concurrency, "hosted_shared_model_concurrency_limit"),
            (
                spent + with_open(Demand::expected),
                plan.tokens_per_minute.0,
                "hosted_workspace_tpm_limit",
            ),
        ];
        checks.into_iter().find(|(after, limit, _)| after > limit).map(|(_, _, code)| code)
    }

    /// A leak would refuse what the record allows, and a lax limit admit what it forbids.
    fn arrive(
        &mut self,
        key: Arc<Key>,
        demand: Demand,
        seen: &mut BTreeSet<&str>,
    ) -> TestCaseResult {
        let outcome =
            self.ledger.admit(self.now, key.hash, key.workspace.as_ref().unwrap(), demand);
        let code = outcome.as_ref().err().map(|refusal| refusal.code());
        prop_assert_eq!(code, self.verdict(&key, demand));
        seen.extend(code);
        let permit = match outcome {
            Ok(permit) => Some(permit),
            Err(refusal) if matches!(refusal.check, Check::RequestsPerMinute(_)) => {
                let (now, wait) = (self.now, 1_000 * refusal.retry_seconds);
                for (millis, is_over) in [(wait - 1_000, false), (wait, true)] {
                    self.now.steady = now.steady + millis;
                    prop_assert_eq!(self.verdict(&key, demand) != code, is_over, "`Retry-After`");
                }
                self.now = now;
                return Ok(());
            }
            Err(_) => return Ok(()),
        };
        let granted = permit.as_ref().unwrap().granted();
        prop_assert_eq!(granted, self.fitted(&key, demand));
        seen.extend((granted != demand).then_some("cut"));
        let (admitted, (charge, is_sent, was_turned_away, overtaken)) =
            (self.now.steady, Default::default());
        let record =
            Record { key, admitted, granted, permit, charge, is_sent, was_turned_away, overtaken };
        self.line.join(self.records.len() as u64, record.priority());
        self.records.push(record);
        Ok(())
    }

    fn pick(&self, which: usize, among: impl Fn(&Record) -> bool) -> Option<usize> {
        let ids = Vec::from_iter((0..self.records.len()).filter(|&id| among(&self.records[id])));
        ids.get(which % ids.len().max(1)).copied()
    }

    fn end(&mut self, id: usize, percent: Option<u64>) -> TestCaseResult {
        let record = &mut self.records[id];
        let tokens = percent.map(|percent| record.granted.most() * percent / 100);
        let total = self.ledger.settle(self.now, record.permit.take().unwrap(), tokens);
        record.charge = tokens.map(|tokens| (self.now, tokens));
        self.line.leave(id as u64);
        let week = self.week(self.records[id].workspace());
        prop_assert_eq!(total.map(|total| total.used), tokens.and(Some(week)));
        let allowance = self.records[id].key.workspace.as_ref().unwrap().plan.tokens_per_week;
        prop_assert!(self.is_disturbed || allowance.is_none_or(|limit| week.tokens <= limit.0));
        Ok(())
    }

    fn dispatch(&mut self, seen: &mut BTreeSet<&str>) -> TestCaseResult {
        while self.line.sent() < PARALLEL
            && let Some(&next) = self.line.waiting().first()
        {
            self.line.send(next);
            let (earlier, rest) = self.records.split_at_mut(next as usize);
            let (chosen, later) = rest.split_first_mut().unwrap();
            prop_assert!(chosen.is_waiting());
            chosen.is_sent = true;
            for passed in earlier.iter_mut().filter(|it| it.is_waiting()) {
                passed.overtaken += 1;
                prop_assert!(passed.overtaken <= MAX_OVERTAKEN, "it starves");
                prop_assert!(
                    passed.priority() < chosen.priority() || chosen.overtaken == MAX_OVERTAKEN
                );
            }
            if later.iter().any(|it| it.is_waiting() && it.priority() > chosen.priority()) {
                prop_assert_eq!(chosen.overtaken, MAX_OVERTAKEN, "it is out of plan order");
                seen.insert("aged");
            }
        }
        let open = self.records.iter().filter(|it| it.permit.is_some()).count();
        prop_assert_eq!((self.line.open(), self.line.sent()), (open, open.min(PARALLEL)));
        Ok(())
    }

    fn take(&mut self, step: Step, seen: &mut BTreeSet<&str>) -> TestCaseResult {
        self.is_disturbed |= matches!(step, Step::SetCalendar { .. } | Step::Reload(_));
        match step {
            Step::Arrive { key, demand } => {
                self.arrive(self.policy.key_named(KEYS[key]).unwrap().clone(), demand, seen)?;
            }
            Step::End { which, percent } => {
                // Most requests stay until they are answered.
                let may_end = |it: &Record| it.permit.is_some() && (it.is_sent || which < 6);
                self.pick(which, may_end).map(|id| self.end(id, percent)).transpose()?;
            }
            Step::TurnedAway { which } => {
                let is_fresh =
                    |it: &Record| it.permit.is_some() && it.is_sent && !it.was_turned_away;
                if let Some(id) = self.pick(which, is_fresh) {
                    (self.records[id].is_sent, self.records[id].was_turned_away) = (false, true);
                    self.line.take_back(id as u64);
                }
            }
            Step::Pass { millis } => {
                self.now.steady += millis;
                self.now.unix_seconds += millis / 1_000;
            }
            Step::SetCalendar { seconds } => {
                self.now.unix_seconds = self.now.unix_seconds.saturating_add_signed(seconds);
            }
            Step::Reload(toml) => self.policy = Policy::parse(toml.as_bytes()).unwrap(),
        }
        self.dispatch(seen)
    }
}

#[test]
fn no_limit_is_exceeded_nothing_leaks_and_nobody_starves() {
    let config = Config { cases: 400, ..Config::default() };
    let random = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let cases_with = std::cell::RefCell::new(BTreeMap::<&str, u32>::new());
    let cases = (policy(), collection::vec(step(), 0..400));
    let outcome = TestRunner::new_with_rng(config, random).run(&cases, |(toml, steps)| {
        let (policy, mut seen) = (Policy::parse(toml.as_bytes()).unwrap(), BTreeSet::new());
        let (now, (ledger, line, records)) =
            (Now { steady: 0, unix_seconds: MONDAY - 200 }, Default::default());
        let mut world = World { policy, now, ledger, line, records, is_disturbed: false };
        for step in steps {
            world.take(step, &mut seen)?;
        }
        while let Some(id) = world.pick(0, |it| it.permit.is_some() && it.is_sent) {
            world.end(id, Some(100))?;
            world.dispatch(&mut seen)?;
        }
        prop_assert!(world.records.iter().all(|it| it.permit.is_none()));
        for workspace in WORKSPACES {
            prop_assert_eq!(world.ledger.week(world.now, workspace), world.week(workspace));
        }
        seen.into_iter().for_each(|what| *cases_with.borrow_mut().entry(what).or_default() += 1);
        Ok(())
    });
    outcome.unwrap();
    let cases_with = cases_with.into_inner();
    assert!(
        cases_with.len() == 8 && cases_with.values().all(|&cases| cases >= 10),
        "{cases_with:?}"
    );
}

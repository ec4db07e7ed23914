//! Agreement with an evaluator that follows the definitions: a cut is a set of events, and none is forgotten.

use std::collections::BTreeMap;

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::Value;
use unthread_fuzz::logic::{Formula, Trace, check, read_poet, write_poet};

use crate::seeded;

const PROCESSES: usize = 4;
const NAMES: &[&str] = &["a", "b", "c"];

#[derive(Clone, Debug)]
enum Tree {
    Atom(&'static str),
    Prefix(&'static str, Box<Tree>),
    Binary(&'static str, Box<Tree>, Box<Tree>),
}

impl Tree {
    fn text(&self) -> String {
        match self {
            Self::Atom(name) => name.to_string(),
            Self::Prefix(operator, operand) => format!("{operator} {}", operand.text()),
            Self::Binary(paths @ ("E" | "A"), left, right) => {
                format!("{paths}({} S {})", left.text(), right.text())
            }
            Self::Binary(operator, left, right) => {
                format!("({} {operator} {})", left.text(), right.text())
            }
        }
    }
}

fn tree() -> impl Strategy<Value = Tree> {
    select(&["a", "b", "c", "a", "b", "TRUE", "FALSE"][..]).prop_map(Tree::Atom).prop_recursive(5, 24, 2, |inner| {
        let inner = inner.prop_map(Box::new);
        prop_oneof![
            (select(&["!", "EY", "AY", "EP", "AP", "EH", "AH"][..]), inner.clone())
                .prop_map(|(op, f)| Tree::Prefix(op, f)),
            (select(&["&", "|", "->", "<->", "E", "A"][..]), inner.clone(), inner)
                .prop_map(|(op, f, g)| Tree::Binary(op, f, g)),
        ]
    })
}

#[derive(Clone, Debug)]
struct Run {
    initial: Vec<&'static str>,
    events: Vec<(Vec<usize>, Option<Vec<&'static str>>)>,
}

fn run() -> impl Strategy<Value = Run> {
    let all = Vec::from_iter(0..PROCESSES);
    let participants = prop_oneof![2 => subsequence(all.clone(), 1), 1 => subsequence(all, 2..=3)];
    let events = vec((participants, option::weighted(0.8, subsequence(NAMES, 0..=2))), 0..10);
    (subsequence(NAMES, 0..=2), events).prop_map(|(initial, events)| Run { initial, events })
}

/// Cuts are bit sets of events.
impl Run {
    fn members(&self, cut: u32) -> impl Iterator<Item = usize> {
        (0..self.events.len()).filter(move |event| cut >> event & 1 == 1)
    }

    fn is_cut(&self, cut: u32) -> bool {
        let meet = |e: usize, f: usize| self.events[e].0.iter().any(|process| self.events[f].0.contains(process));
        self.members(cut).all(|event| self.members(!cut).all(|absent| absent > event || !meet(absent, event)))
    }

    fn has(&self, cut: u32, name: &str) -> bool {
        let latest = |process| {
            let own = self.members(cut).map(|event| &self.events[event]).filter(|event| event.0.contains(&process));
            own.filter_map(|event| event.1.as_ref()).last()
        };
        (cut == 0 && self.initial.contains(&name))
            || (0..PROCESSES).filter_map(latest).any(|names| names.contains(&name))
    }

    fn values(&self, tree: &Tree, cuts: &[u32]) -> BTreeMap<u32, bool> {
        let (f, g) = match tree {
            Tree::Atom(_) => Default::default(),
            Tree::Prefix(_, f) => (self.values(f, cuts), BTreeMap::new()),
            Tree::Binary(_, f, g) => (self.values(f, cuts), self.values(g, cuts)),
        };
        let mut own = BTreeMap::new();
        for cut in cuts {
            let before: Vec<_> =
                self.members(*cut).map(|event| cut ^ 1 << event).filter(|less| cuts.contains(less)).collect();
            let some = |values: &BTreeMap<u32, bool>| before.iter().any(|cut| values[cut]);
            let all = |values: &BTreeMap<u32, bool>| before.iter().all(|cut| values[cut]);
            let mut below = cuts.iter().filter(|&other| other & !cut == 0);
            let (Tree::Atom(word) | Tree::Prefix(word, _) | Tree::Binary(word, ..)) = *tree;
            let value = match word {
                "TRUE" => true,
                "FALSE" => false,
                "!" => !f[cut],
                "&" => f[cut] && g[cut],
                "|" => f[cut] || g[cut],
                "->" => !f[cut] || g[cut],
                "<->" => f[cut] == g[cut],
                "EY" => some(&f),
                "AY" => all(&f),
                "EP" => below.any(|cut| f[cut]),
                "AH" => below.all(|cut| f[cut]),
                "AP" => f[cut] || (*cut != 0 && all(&own)),
                "EH" => f[cut] && (*cut == 0 || some(&own)),
                "E" => g[cut] || (f[cut] && some(&own)),
                "A" => g[cut] || (f[cut] && *cut != 0 && all(&own)),
                name => self.has(*cut, name),
            };
            own.insert(*cut, value);
        }
        own
    }

    /// Each event is named by its number.
    fn trace(&self) -> Trace {
        let mut trace = Trace::default();
        (0..PROCESSES).for_each(|_| _ = trace.add_process("thread").unwrap());
        self.initial.iter().for_each(|name| trace.add_initial(name));
        for (number, (participants, propositions)) in self.events.iter().enumerate() {
            trace.push(&number.to_string(), participants, propositions.as_deref()).unwrap();
        }
        trace
    }
}

fn rewritten(trace: &Trace, change: impl FnOnce(&mut Vec<Value>)) -> Trace {
    let mut text = Vec::new();
    write_poet(trace, &mut text).unwrap();
    let mut json: Value = serde_json::from_slice(&text).unwrap();
    change(json["events"].as_array_mut().unwrap());
    read_poet(json.to_string().as_bytes()).unwrap().0
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn verdicts_widths_and_witnesses_agree(run in run(), tree in tree(), swaps in vec(0..100usize, 11)) {
        let full = (1 << run.events.len()) - 1;
        let cuts: Vec<u32> = (0..=full).filter(|&cut| run.is_cut(cut)).collect();
        let width = (0..10).map(|size| cuts.iter().filter(|cut| cut.count_ones() == size).count()).max().unwrap();
        let values = run.values(&tree, &cuts);
        let built = run.trace();
        let shuffled = rewritten(&built, |events| (0..events.len()).for_each(|at| events.swap(at, swaps[at] % (at + 1))));
        let unclocked = rewritten(&built, |events| events.iter_mut().for_each(|event| event.as_array_mut().unwrap().truncate(3)));

        for trace in [built, shuffled, unclocked] {
            let judge = |prefix, limit| check(&trace, &Formula::parse(&format!("{prefix} {}", tree.text())).unwrap(), limit);
            let outcome = judge("", width).unwrap();
            prop_assert_eq!((outcome.verdict, outcome.cuts, outcome.width), (values[&full], cuts.len() as u64, width));
            prop_assert!(width == 1 || judge("", width - 1).is_err());

            for (prefix, shown) in [("EP", true), ("AH", false)] {
                let shortest = cuts.iter().filter(|cut| values[cut] == shown).map(|cut| cut.count_ones()).min();
                let outcome = judge(prefix, width).unwrap();
                prop_assert_eq!(outcome.verdict == shown, shortest.is_some());
                prop_assert_eq!(outcome.witness.is_some(), shortest.is_some());
                let Some(witness) = outcome.witness else { continue };
                let mut cut = 0u32;
                for event in witness.events(&trace) {
                    cut |= 1 << event.name().parse::<u32>().unwrap();
                    prop_assert!(run.is_cut(cut));
                }
                prop_assert_eq!((values[&cut], Some(cut.count_ones())), (shown, shortest));
                prop_assert!(NAMES.iter().all(|name| run.has(cut, name) == witness.propositions.contains(*name)));
            }
        }
    }
}

//! The graph of states as a graph to draw.

use unthread_engine::search::states::Verdict;
use unthread_engine::strategy::states::notes::{StateDump, flag};

use crate::logic::svg::{Edge, Graph, Node};
use crate::terminal::number;

pub const MAX_DRAWN_STATES: u32 = 500;

pub fn graph(verdict: &Verdict) -> Graph {
    let states = &verdict.drawing.states;
    let nodes = states.iter().enumerate().map(|(index, (dump, flags, highlighted))| {
        let colour = match (index, flags & flag::ENDED) {
            (0, _) => "lightblue",
            (_, 0) => "white",
            _ => "lightgrey",
        };
        Node { label: label(dump, *flags), colour, highlighted: *highlighted }
    });
    let edges = verdict.drawing.edges.iter().map(|(from, to, slot, answers, highlighted)| {
        let mover = states[*from as usize].0.threads.iter().find(|(candidate, ..)| candidate == slot);
        let mut label = mover.map_or_else(String::new, |(_, thread, step)| format!("{thread}: {step}"));
        label.extend((!answers.is_empty()).then(|| format!(" {answers:?}")));
        Edge { from: *from as usize, to: *to as usize, label, highlighted: *highlighted }
    });
    let mut caption = "Blue: the first state. Grey: the program has ended.".to_owned();
    caption.extend((!verdict.findings.is_empty()).then_some(" Orange: the counterexample."));
    if (states.len() as u64) < verdict.counts.states {
        caption += &format!("\nThe first {} of {} states.", states.len(), number(verdict.counts.states));
    }
    Graph { caption, nodes: nodes.collect(), edges: edges.collect() }
}

fn label(dump: &StateDump, flags: u16) -> String {
    let threads = dump.threads.iter().filter(|_| flags & flag::ENDED == 0);
    let positions = threads.map(|(_, thread, step)| format!("{thread} at {step}"));
    dump.values.iter().cloned().chain(positions).collect::<Vec<_>>().join("\n")
}

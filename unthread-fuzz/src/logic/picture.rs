//! The lattice of cuts as a graph to draw.

use super::report::{Printable, set_of};
use super::svg::{Edge, Graph, Node};
use super::{Formula, Outcome, Sweep, TooWide, Trace};

pub const MAX_DRAWN_CUTS: usize = 5000;

/// The lowest levels that have at most `MAX_DRAWN_CUTS` cuts together, with the way to the witness marked.
pub fn lattice(trace: &Trace, formula: &Formula, outcome: &Outcome) -> Result<Graph, TooWide> {
    let mut graph = Graph::default();
    let mut sweep = Sweep::new(trace, formula, usize::MAX);
    let mut way = outcome.witness.iter().flat_map(|witness| witness.events(trace));
    let mut on_way = outcome.witness.as_ref().map(|_| 0);
    loop {
        let first = graph.nodes.len();
        graph.nodes.extend((0..sweep.width()).map(|index| {
            let cut = sweep.cut(index);
            Node {
                label: format!("{:?}\n{}", cut.counts, set_of(&cut.propositions)),
                colour: if sweep.holds(index) { "lightblue" } else { "white" },
                highlighted: on_way == Some(index),
            }
        }));
        let step = on_way.take().zip(way.next().map(|event| event.index));
        let mut edges = Vec::new();
        let advanced = sweep.advance(|from, event, to| {
            let highlighted = step == Some((from, event.index));
            if highlighted {
                on_way = Some(to);
            }
            if to < MAX_DRAWN_CUTS {
                let label = Printable(event.name()).to_string();
                edges.push(Edge { from: first + from, to: graph.nodes.len() + to, label, highlighted });
            }
        })?;
        if !advanced || graph.nodes.len() + sweep.width() > MAX_DRAWN_CUTS {
            break;
        }
        graph.edges.append(&mut edges);
    }
    graph.caption = "Blue: the formula holds.".into();
    if outcome.witness.is_some() {
        graph.caption += " Orange: the witness.";
    }
    if (graph.nodes.len() as u64) < outcome.cuts {
        graph.caption += &format!("\nThe first {} of {} cuts.", graph.nodes.len(), outcome.cuts);
    }
    Ok(graph)
}

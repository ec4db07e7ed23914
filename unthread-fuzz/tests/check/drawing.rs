//! The SVG.

use serde_json::json;
use unthread_fuzz::logic::svg::{Edge, Graph, Node};

use crate::{HANDSHAKE, PROPERTY, check, independent};

#[test]
fn every_cut_and_step_is_drawn() {
    let svg = check(HANDSHAKE, PROPERTY, &["-v"]).file("output/lattice.svg");
    assert_eq!(svg.matches(r#"class="node""#).count(), 11);
    assert_eq!(svg.matches(r#"class="edge""#).count(), 14);
    assert_eq!(svg.matches("lightblue").count(), 5);
    assert_eq!(svg.matches("url(#highlighted)").count(), 2);
    assert!(svg.contains(">{cold, req}<") && svg.contains(">meet<"));
}

#[test]
fn names_stay_text() {
    let trace = json!({"processes": 1, "events": [["<script>\u{0}\u{ffff}", ["P1"], ["a&b\""]]]});
    let svg = check(trace.to_string(), "TRUE", &["--svg", "new/x.svg"]).file("new/x.svg");
    assert!(svg.contains("&lt;script&gt;") && svg.contains("a&amp;b&quot;"));
    assert!(!svg.contains("<script") && !svg.contains(['\0', '\u{ffff}']));
}

#[test]
fn a_large_lattice_is_drawn_in_part_and_judged_whole() {
    let ran = check(independent(2, 100), "a", &["--visual"]);
    assert!(ran.status == 0 && ran.stderr.contains("first 4950 of 10201 cuts"), "{ran:?}");
    assert_eq!(ran.file("output/lattice.svg").matches(r#"class="node""#).count(), 4950);
}

#[test]
fn edges_may_lead_anywhere() {
    let node = Node { label: "x = 1".into(), colour: "white", highlighted: false };
    let pairs = [(0, 1), (0, 1), (0, 2), (1, 2), (2, 1), (2, 2), (2, 0)];
    let edges = pairs.map(|(from, to)| Edge { from, to, label: "step".into(), highlighted: false });
    let svg = Graph { caption: String::new(), nodes: vec![node; 4], edges: edges.into() }.to_string();
    let curves: std::collections::BTreeSet<_> = svg.lines().filter(|line| line.contains(r#"class="edge""#)).collect();
    assert_eq!(curves.len(), pairs.len());
    assert_eq!(svg.matches(r#"class="node""#).count(), 4);
    assert!(!svg.contains("NaN"));
}

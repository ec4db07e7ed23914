//! Draws a directed graph as SVG, in rows by distance from the first node.
//!
//! Edges may also lead sideways, back, or to their own node. All labels are plain text.

use std::collections::VecDeque;
use std::fmt::{self, Write};

use rustc_hash::FxHashMap;

/// The advance of one character of the monospace font.
const CHARACTER: f64 = 7.3;
const LINE: f64 = 15.0;
const PADDING: f64 = 8.0;
const MARGIN: f64 = 20.0;
const ROW_GAP: f64 = 72.0;
const COLUMN_GAP: f64 = 44.0;
const LONGEST_LINE: usize = 48;

#[derive(Clone, Debug, Default)]
pub struct Graph {
    /// Lines of text above the graph.
    pub caption: String,
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
}

#[derive(Clone, Debug)]
pub struct Node {
    /// May have several lines. Long ones are shortened, and shown whole as a tooltip.
    pub label: String,
    /// A CSS colour, light enough for dark text.
    pub colour: &'static str,
    pub highlighted: bool,
}

#[derive(Clone, Debug)]
pub struct Edge {
    /// An index into `nodes`, as is `to`.
    pub from: usize,
    pub to: usize,
    pub label: String,
    pub highlighted: bool,
}

/// A rectangle by its centre.
#[derive(Clone, Copy, Default)]
struct Area {
    x: f64,
    y: f64,
    width: f64,
    height: f64,
}

impl Area {
    fn of_text(text: &str, padding: f64) -> Self {
        // Wide scripts take two cells.
        let cells = |line: &str| shortened(line).chars().map(|c| if c >= '\u{2e80}' { 2 } else { 1 }).sum();
        let longest: usize = text.lines().map(cells).max().unwrap_or(0);
        let (width, height) = (longest as f64 * CHARACTER, text.lines().count().max(1) as f64 * LINE);
        Self { width: width + 2.0 * padding, height: height + padding, ..Self::default() }
    }

    fn overlaps(&self, other: &Self) -> bool {
        2.0 * (self.x - other.x).abs() < self.width + other.width
            && 2.0 * (self.y - other.y).abs() < self.height + other.height
    }
}

/// The areas in use, by the squares of a grid that they touch.
#[derive(Default)]
struct Taken(FxHashMap<(i64, i64), Vec<Area>>);

impl Taken {
    fn squares(area: Area) -> impl Iterator<Item = (i64, i64)> {
        let span = |centre: f64, size: f64| {
            ((centre - size / 2.0) / ROW_GAP) as i64..=((centre + size / 2.0) / ROW_GAP) as i64
        };
        span(area.x, area.width).flat_map(move |x| span(area.y, area.height).map(move |y| (x, y)))
    }

    fn add(&mut self, area: Area) {
        Self::squares(area).for_each(|square| self.0.entry(square).or_default().push(area));
    }

    fn is_clear(&self, area: &Area) -> bool {
        !Self::squares(*area).filter_map(|square| self.0.get(&square)).flatten().any(|other| other.overlaps(area))
    }
}

/// A cubic Bézier curve.
struct Curve([(f64, f64); 4]);

impl Curve {
    /// `repeat` counts the earlier edges between the same two nodes.
    fn between(from: Area, to: Area, repeat: usize) -> Self {
        let spread = 18.0 * repeat as f64;
        let (down, across) = (to.y - from.y, to.x - from.x);
        if down > 0.0 {
            let inset = |area: Area| (across / 8.0).clamp(-area.width / 3.0, area.width / 3.0);
            let start = (from.x + inset(from), from.y + from.height / 2.0);
            let end = (to.x - inset(to), to.y - to.height / 2.0);
            let at = |t: f64| (start.0 + (end.0 - start.0) * t - 2.0 * spread, start.1 + (end.1 - start.1) * t);
            Self([start, at(1.0 / 3.0), at(2.0 / 3.0), end])
        } else if down == 0.0 && across != 0.0 {
            // Rightwards below the row and leftwards above it, so that the two never coincide.
            let side = across.signum();
            let point = |area: Area, inwards: f64, out: f64| {
                (area.x + inwards * side * area.width / 4.0, area.y + side * (area.height / 2.0 + out))
            };
            Self([
                point(from, 1.0, 0.0),
                point(from, 1.0, 30.0 + spread),
                point(to, -1.0, 30.0 + spread),
                point(to, -1.0, 0.0),
            ])
        } else {
            let start = (from.x + from.width / 2.0, from.y - 6.0);
            let end = (to.x + to.width / 2.0, to.y + 6.0);
            let right = start.0.max(end.0) + 44.0 + spread - down / 5.0;
            Self([start, (right, start.1 - 22.0), (right, end.1 + 22.0), end])
        }
    }

    fn at(&self, t: f64) -> (f64, f64) {
        let u = 1.0 - t;
        let weights = [u * u * u, 3.0 * u * u * t, 3.0 * u * t * t, t * t * t];
        self.0
            .iter()
            .zip(weights)
            .fold((0.0, 0.0), |sum, (point, weight)| (sum.0 + point.0 * weight, sum.1 + point.1 * weight))
    }
}

impl Graph {
    /// Breadth first, each row ordered by the mean place of its nodes' parents to avoid crossings.
    fn rows(&self) -> Vec<Vec<usize>> {
        let mut successors = vec![Vec::new(); self.nodes.len()];
        self.edges.iter().for_each(|edge| successors[edge.from].push(edge.to));
        let mut seen = vec![false; self.nodes.len()];
        let mut rows: Vec<Vec<usize>> = Vec::new();
        for root in 0..self.nodes.len() {
            let mut queue = VecDeque::from([(root, 0)]);
            while let Some((node, depth)) = queue.pop_front() {
                if !std::mem::replace(&mut seen[node], true) {
                    rows.resize(rows.len().max(depth + 1), Vec::new());
                    rows[depth].push(node);
                    queue.extend(successors[node].iter().map(|&next| (next, depth + 1)));
                }
            }
        }
        let mut parents = vec![(0.0, 0.0f64); self.nodes.len()];
        for row in &mut rows {
            let mean = |node: usize| parents[node].0 / parents[node].1.max(1.0);
            row.sort_by(|&a, &b| mean(a).total_cmp(&mean(b)));
            for (place, &node) in row.iter().enumerate() {
                for &next in &successors[node] {
                    parents[next] = (parents[next].0 + place as f64, parents[next].1 + 1.0);
                }
            }
        }
        rows
    }

    /// Rows are centred on x = 0.
    fn place_nodes(&self) -> Vec<Area> {
        let mut areas: Vec<_> = self.nodes.iter().map(|node| Area::of_text(&node.label, PADDING)).collect();
        let longest_label = self.edges.iter().map(|edge| Area::of_text(&edge.label, PADDING).width).fold(0.0, f64::max);
        let mut top = 0.0;
        for row in self.rows() {
            let pitch = row.iter().map(|&node| areas[node].width).fold(longest_label, f64::max) + COLUMN_GAP;
            let height = row.iter().map(|&node| areas[node].height).fold(0.0, f64::max);
            for (place, &node) in row.iter().enumerate() {
                areas[node].x = (place as f64 - (row.len() - 1) as f64 / 2.0) * pitch;
                areas[node].y = top + height / 2.0;
            }
            top += height + ROW_GAP;
        }
        areas
    }

    /// Each edge's curve, and a place on it where its label is clear of the others if there is one.
    fn place_edges(&self, nodes: &[Area]) -> Vec<(Curve, Area)> {
        let mut repeats = FxHashMap::<_, usize>::default();
        let mut taken = Taken::default();
        nodes.iter().for_each(|node| taken.add(*node));
        let place = |edge: &Edge| {
            let repeat = repeats.entry((edge.from, edge.to)).or_default();
            let curve = Curve::between(nodes[edge.from], nodes[edge.to], *repeat);
            *repeat += 1;
            let size = Area::of_text(&edge.label, 1.0);
            let places = [0.5, 0.27, 0.73, 0.15, 0.38, 0.62].map(|t| curve.at(t)).map(|(x, y)| Area { x, y, ..size });
            let free = places.into_iter().find(|place| taken.is_clear(place));
            free.into_iter().for_each(|place| taken.add(place));
            (curve, free.unwrap_or(places[0]))
        };
        self.edges.iter().map(place).collect()
    }
}

/// The SVG document.
impl fmt::Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nodes = self.place_nodes();
        let edges = self.place_edges(&nodes);
        let bends = edges.iter().flat_map(|(curve, _)| [0.25, 0.5, 0.75].map(|t| curve.at(t)));
        let bends: Vec<_> = bends.map(|(x, y)| Area { x, y, ..Area::default() }).collect();
        let areas = || nodes.iter().chain(&bends).chain(edges.iter().map(|(_, label)| label));
        let extent = |side: fn(&Area) -> f64| areas().map(side).fold(0.0, f64::max) + MARGIN;
        let caption_reach =
            self.caption.lines().map(|line| line.chars().count()).max().unwrap_or(0) as f64 * CHARACTER / 2.0;
        let reach = extent(|area| area.x.abs() + area.width / 2.0).max(caption_reach + MARGIN);
        let top = -extent(|area| area.height / 2.0 - area.y) - (self.caption.lines().count() + 1) as f64 * LINE;
        let (left, width, height) = (-reach, 2.0 * reach, extent(|area| area.y + area.height / 2.0) - top);
        writeln!(
            f,
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0}" height="{height:.0}" viewBox="{left:.0} {top:.0} {width:.0} {height:.0}" font-family="monospace" font-size="12" text-anchor="middle">"#
        )?;
        for (id, colour) in [stroke(false), stroke(true)].map(|stroke| (stroke.marker, stroke.colour)) {
            writeln!(
                f,
                r#"<marker id="{id}" markerUnits="userSpaceOnUse" markerWidth="9" markerHeight="8" refX="9" refY="4" orient="auto"><path d="M0 0L9 4L0 8z" fill="{colour}"/></marker>"#
            )?;
        }
        writeln!(f, r#"<rect x="{left:.0}" y="{top:.0}" width="100%" height="100%" fill="white"/>"#)?;
        for (row, line) in self.caption.lines().enumerate() {
            writeln!(f, r#"<text y="{:.0}">{}</text>"#, top + MARGIN + row as f64 * LINE, Escaped(line))?;
        }
        for (edge, (Curve([a, b, c, d]), _)) in self.edges.iter().zip(&edges) {
            let stroke = stroke(edge.highlighted);
            writeln!(
                f,
                r#"<path class="edge" d="M{:.1} {:.1}C{:.1} {:.1} {:.1} {:.1} {:.1} {:.1}" fill="none" {stroke} marker-end="url(#{})"/>"#,
                a.0, a.1, b.0, b.1, c.0, c.1, d.0, d.1, stroke.marker
            )?;
        }
        for (edge, (_, area)) in self.edges.iter().zip(&edges) {
            write_box(f, "label", area, &edge.label, format_args!(r#"fill="white" fill-opacity="0.85""#))?;
        }
        for (node, area) in self.nodes.iter().zip(&nodes) {
            let paint = format_args!(r#"fill="{}" {}"#, Escaped(node.colour), stroke(node.highlighted));
            write_box(f, "node", area, &node.label, paint)?;
        }
        writeln!(f, "</svg>")
    }
}

fn write_box(f: &mut fmt::Formatter<'_>, class: &str, area: &Area, text: &str, paint: fmt::Arguments) -> fmt::Result {
    let Area { x, y, width, height } = *area;
    write!(
        f,
        r#"<g class="{class}"><title>{}</title><rect x="{:.1}" y="{:.1}" width="{width:.1}" height="{height:.1}" rx="5" {paint}/>"#,
        Escaped(text),
        x - width / 2.0,
        y - height / 2.0
    )?;
    let first_baseline = y + 4.0 - (text.lines().count() as f64 - 1.0) * LINE / 2.0;
    for (row, line) in text.lines().enumerate() {
        write!(
            f,
            r#"<text x="{x:.1}" y="{:.1}">{}</text>"#,
            first_baseline + row as f64 * LINE,
            Escaped(&shortened(line))
        )?;
    }
    writeln!(f, "</g>")
}

struct Stroke {
    marker: &'static str,
    colour: &'static str,
    width: f64,
}

fn stroke(highlighted: bool) -> Stroke {
    if highlighted {
        Stroke { marker: "highlighted", colour: "#c2410c", width: 2.5 }
    } else {
        Stroke { marker: "plain", colour: "#64748b", width: 1.0 }
    }
}

impl fmt::Display for Stroke {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, r#"stroke="{}" stroke-width="{}""#, self.colour, self.width)
    }
}

fn shortened(line: &str) -> String {
    match line.char_indices().nth(LONGEST_LINE) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line.into(),
    }
}

struct Escaped<'a>(&'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            '&' => f.write_str("&amp;"),
            '<' => f.write_str("&lt;"),
            '>' => f.write_str("&gt;"),
            '"' => f.write_str("&quot;"),
            // XML has no way to write these.
            '\0'..='\t' | '\u{b}'..='\u{1f}' | '\u{fffe}' | '\u{ffff}' => f.write_char(char::REPLACEMENT_CHARACTER),
            _ => f.write_char(c),
        })
    }
}

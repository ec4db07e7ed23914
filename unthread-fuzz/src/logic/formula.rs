//! The syntax of formulas, and their reduction to a few operators.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::Context;
use rustc_hash::FxHashMap;

pub const MAX_NESTING: usize = 1000;
pub const MAX_FORMULA_BYTES: usize = 1 << 20;

/// Loosest first. All group to the left.
const BINARY: [&str; 4] = ["<->", "->", "|", "&"];
const PREFIX: [&str; 7] = ["!", "EY", "AY", "EP", "AP", "EH", "AH"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Paths {
    Some,
    All,
}

/// Operands are indices of earlier nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Node {
    True,
    Proposition(usize),
    Not(usize),
    And(usize, usize),
    Or(usize, usize),
    Iff(usize, usize),
    Yesterday(Paths, usize),
    Since(Paths, usize, usize),
}

/// A parsed formula, which can be checked on any number of traces.
#[derive(Clone, Debug)]
pub struct Formula {
    pub(super) nodes: Vec<Node>,
    pub(super) root: usize,
    pub(super) propositions: FxHashMap<String, usize>,
}

impl Formula {
    /// Parses the text of a property file.
    pub fn parse(text: &str) -> Result<Self, SyntaxError> {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let mut parser = Parser {
            text,
            start: 0,
            token: "",
            formula: Self { nodes: Vec::new(), root: 0, propositions: FxHashMap::default() },
            known: FxHashMap::default(),
        };
        if text.len() > MAX_FORMULA_BYTES {
            return Err(parser.error(format!("the formula is longer than the limit of {MAX_FORMULA_BYTES} bytes")));
        }
        parser.advance();
        parser.formula.root = parser.binary(0, 0)?;
        if !parser.token.is_empty() {
            return Err(parser.expected("`&`, `|`, `->`, `<->` or the end of the formula"));
        }
        Ok(parser.formula)
    }

    /// Reads and parses a property file. Errors name the file.
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let read = || {
            let mut bytes = Vec::new();
            // Four more for a byte-order mark and one byte too many.
            File::open(path)?.take(MAX_FORMULA_BYTES as u64 + 4).read_to_end(&mut bytes)?;
            super::refuse_utf16(&bytes)?;
            anyhow::Ok(Self::parse(&String::from_utf8_lossy(&bytes))?)
        };
        read().with_context(|| path.display().to_string())
    }

    /// The `f` of a formula that amounts to `EP f` or `!EP f`: one cut with `f` settles it.
    pub(super) fn sought(&self) -> Option<usize> {
        let top = match self.nodes[self.root] {
            Node::Not(operand) => operand,
            _ => self.root,
        };
        match self.nodes[top] {
            Node::Since(Paths::Some, left, right) if self.nodes[left] == Node::True => Some(right),
            _ => None,
        }
    }
}

/// Lines and columns count characters, from 1.
#[derive(Debug)]
pub struct SyntaxError {
    pub line: usize,
    pub column: usize,
    message: String,
    excerpt: String,
    caret: usize,
}

impl fmt::Display for SyntaxError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { line, column, message, excerpt, caret } = self;
        write!(f, "line {line}, column {column}: {message}\n    {excerpt}\n    {:caret$}^", "")
    }
}

impl std::error::Error for SyntaxError {}

struct Parser<'a> {
    text: &'a str,
    /// Where `token` begins.
    start: usize,
    /// Empty at the end of the text.
    token: &'a str,
    formula: Formula,
    known: FxHashMap<Node, usize>,
}

fn starts_name(c: char) -> bool {
    c.is_ascii_alphabetic() || c == '_'
}

fn continues_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_'.".contains(c)
}

impl Parser<'_> {
    fn advance(&mut self) {
        self.start += self.token.len();
        let mut rest = self.text[self.start..].trim_start();
        while rest.starts_with('#') {
            rest = rest.trim_start_matches(|c| c != '\n' && c != '\r').trim_start();
        }
        let length = match rest.chars().next() {
            // `start` stays just after the last token, which is where something is missing.
            None => return self.token = "",
            Some(c) if starts_name(c) => rest.find(|c| !continues_name(c)).unwrap_or(rest.len()),
            Some(c) => BINARY.iter().find(|op| rest.starts_with(**op)).map_or(c.len_utf8(), |op| op.len()),
        };
        self.start = self.text.len() - rest.len();
        self.token = &rest[..length];
    }

    fn error(&self, message: String) -> SyntaxError {
        const CONTEXT: usize = 60;
        let before = self.text[..self.start].replace("\r\n", "\n");
        let line_start = before.rfind(['\n', '\r']).map_or(0, |at| at + 1);
        let offset = before[line_start..].chars().count();
        let caret = offset.min(CONTEXT);
        let after = self.text[self.start..].chars().take_while(|c| !"\r\n".contains(*c));
        let shown = before[line_start..].chars().skip(offset - caret).chain(after.take(CONTEXT));
        SyntaxError {
            line: before.matches(['\n', '\r']).count() + 1,
            column: offset + 1,
            message,
            excerpt: shown.map(|c| if c.is_control() { ' ' } else { c }).collect(),
            caret,
        }
    }

    fn expected(&self, what: &str) -> SyntaxError {
        let found = match self.token {
            "" => "the end of the formula".into(),
            "S" => "`S`, which belongs directly inside `E( … )` or `A( … )`".into(),
            token => format!("`{}`", token.chars().take(40).collect::<String>().escape_debug()),
        };
        self.error(format!("expected {what}, found {found}"))
    }

    fn take(&mut self, token: &str) -> Result<(), SyntaxError> {
        if self.token != token {
            return Err(self.expected(&format!("`{token}`")));
        }
        self.advance();
        Ok(())
    }

    fn node(&mut self, node: Node) -> usize {
        let nodes = &mut self.formula.nodes;
        *self.known.entry(node).or_insert_with(|| {
            nodes.push(node);
            nodes.len() - 1
        })
    }

    fn not(&mut self, operand: usize) -> usize {
        match self.formula.nodes[operand] {
            Node::Not(inner) => inner,
            _ => self.node(Node::Not(operand)),
        }
    }

    fn previously(&mut self, paths: Paths, operand: usize) -> usize {
        let always = self.node(Node::True);
        self.node(Node::Since(paths, always, operand))
    }

    fn never_not(&mut self, paths: Paths, operand: usize) -> usize {
        let violated = self.not(operand);
        let once = self.previously(paths, violated);
        self.not(once)
    }

    /// Reads operands joined by the operators from `BINARY[loosest]` on.
    fn binary(&mut self, loosest: usize, depth: usize) -> Result<usize, SyntaxError> {
        let mut left = self.unary(depth)?;
        while let Some(level) = (loosest..BINARY.len()).find(|&level| BINARY[level] == self.token) {
            self.advance();
            let right = self.binary(level + 1, depth)?;
            let node = match BINARY[level] {
                "<->" => Node::Iff(left, right),
                "->" => Node::Or(self.not(left), right),
                "|" => Node::Or(left, right),
                _ => Node::And(left, right),
            };
            left = self.node(node);
        }
        Ok(left)
    }

    fn unary(&mut self, depth: usize) -> Result<usize, SyntaxError> {
        if depth > MAX_NESTING {
            return Err(self.too_deep());
        }
        match self.token {
            "(" => {
                self.advance();
                let inner = self.binary(0, depth + 1)?;
                self.take(")").map(|()| inner)
            }
            "E" => self.since(Paths::Some, depth + 1),
            "A" => self.since(Paths::All, depth + 1),
            operator if PREFIX.contains(&operator) => {
                self.advance();
                self.unary(depth + 1).map(|operand| self.prefixed(operator, operand))
            }
            _ => self.atom(),
        }
    }

    fn too_deep(&self) -> SyntaxError {
        self.error(format!("the formula's nesting is deeper than the limit of {MAX_NESTING}"))
    }

    fn since(&mut self, paths: Paths, depth: usize) -> Result<usize, SyntaxError> {
        self.advance();
        self.take("(")?;
        let left = self.binary(0, depth)?;
        self.take("S")?;
        let right = self.binary(0, depth)?;
        self.take(")")?;
        Ok(self.node(Node::Since(paths, left, right)))
    }

    fn prefixed(&mut self, operator: &str, operand: usize) -> usize {
        match operator {
            "EY" => self.node(Node::Yesterday(Paths::Some, operand)),
            "AY" => self.node(Node::Yesterday(Paths::All, operand)),
            "EP" => self.previously(Paths::Some, operand),
            "AP" => self.previously(Paths::All, operand),
            "EH" => self.never_not(Paths::All, operand),
            "AH" => self.never_not(Paths::Some, operand),
            _ => self.not(operand),
        }
    }

    fn atom(&mut self) -> Result<usize, SyntaxError> {
        let node = match self.token {
            "TRUE" => Node::True,
            "FALSE" => Node::Not(self.node(Node::True)),
            name if name != "S" && name.starts_with(starts_name) => {
                let next = self.formula.propositions.len();
                Node::Proposition(*self.formula.propositions.entry(name.into()).or_insert(next))
            }
            _ => return Err(self.expected("a proposition, a prefix operator or `(`")),
        };
        self.advance();
        Ok(self.node(node))
    }
}

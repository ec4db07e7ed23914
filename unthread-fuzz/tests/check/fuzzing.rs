//! Whatever the parsers get, they answer with a usable value or a placed error.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use unthread_fuzz::logic::{Formula, check, read_poet, write_poet};

use crate::{HANDSHAKE, PROPERTY, seeded};

const FORMULA_PIECES: &str =
    "( ) ! & | -> <-> < - E A S E( EY AY EP AP EH AH TRUE req x'. # \n \r \t \0 é \u{feff} \u{2003}";
const TRACE_PIECES: &str = r#"[ ] { } , " \ 0 1 2 3 -1 1e999 4294967296 18446744073709551615 null true "P1" "P2", "P3" "INIT" "" \ud800 [], ["e",["P2"],[]],"#;

/// A sample with a few stretches replaced by pieces of its language, or by any byte.
fn mutated(sample: &'static str, pieces: &'static str) -> impl Strategy<Value = Vec<u8>> {
    let pieces: Vec<Vec<u8>> = pieces.split(' ').chain([" ", ""]).map(Vec::from).collect();
    let piece = prop_oneof![9 => select(pieces), 1 => vec(any::<u8>(), 1)];
    vec((any::<Index>(), 0..3usize, piece), 1..4).prop_map(move |edits| {
        let mut bytes = Vec::from(sample);
        for (at, length, piece) in edits {
            let at = at.index(bytes.len() + 1);
            bytes.splice(at..bytes.len().min(at + length), piece);
        }
        bytes
    })
}

fn formula_text() -> impl Strategy<Value = String> {
    let soup = vec(select(Vec::from_iter(FORMULA_PIECES.split(' '))), 0..10).prop_map(|pieces| pieces.join(" "));
    prop_oneof![soup, mutated(PROPERTY, FORMULA_PIECES).prop_map(|bytes| String::from_utf8_lossy(&bytes).into())]
}

proptest! {
    #![proptest_config(seeded(20_000))]

    #[test]
    fn any_formula_is_judged_or_has_its_error_placed(text in formula_text()) {
        match Formula::parse(&text) {
            Ok(formula) => {
                let trace = read_poet(HANDSHAKE.as_bytes()).unwrap().0;
                prop_assert_eq!(check(&trace, &formula, 100).unwrap().cuts, 11);
            }
            Err(error) => {
                let text = text.replace("\r\n", "\n");
                let line = text.split(['\n', '\r']).nth(error.line - 1).unwrap();
                prop_assert!((1..=line.chars().count() + 1).contains(&error.column));
                prop_assert_eq!(error.to_string().lines().count(), 3);
            }
        }
    }

    #[test]
    fn any_trace_is_refused_or_survives_being_written(bytes in mutated(HANDSHAKE, TRACE_PIECES)) {
        match read_poet(&bytes[..]) {
            Ok((trace, _)) => {
                let mut written = Vec::new();
                write_poet(&trace, &mut written).unwrap();
                let formula = Formula::parse(PROPERTY).unwrap();
                let [first, second] = [trace, read_poet(&written[..]).unwrap().0].map(|trace| check(&trace, &formula, 1000).unwrap());
                prop_assert_eq!((first.verdict, first.cuts), (second.verdict, second.cuts));
            }
            Err(error) => {
                let message = error.to_string();
                prop_assert!(["line ", "event ", "is missing"].iter().any(|place| message.contains(place)), "{message}");
            }
        }
    }
}

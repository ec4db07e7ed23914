//! Files of seeds: one to a line, with blank lines and `#` comments.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use super::seed::Seed;

/// Files larger than this are refused.
pub const MAX_BYTES: usize = 256 << 20;
/// How much of a bad line an error quotes.
const QUOTED: usize = 48;

/// Reads the seeds in their order. An error names the line.
pub fn parse(bytes: &[u8]) -> Result<Vec<Seed>, String> {
    if matches!(bytes, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) {
        return Err("line 1: the file is in UTF-16; save it as UTF-8".into());
    }
    let text = String::from_utf8_lossy(bytes).replace("\r\n", "\n");
    // Files that were joined have a byte-order mark in the middle.
    let is_blank = |character: char| character.is_whitespace() || character == '\u{feff}';
    let words = text.split(['\n', '\r']).map(|line| line.split('#').next().unwrap_or(line).trim_matches(is_blank));
    let parse = |(word, line): (&str, usize)| {
        word.parse().map_err(|reason| {
            let start: String = word.chars().take(QUOTED).collect();
            format!("line {line}: found {start:?}, but {reason}")
        })
    };
    words.zip(1..).filter(|(word, _)| !word.is_empty()).map(parse).collect()
}

/// What to append to a file so that it holds `seed` too, with the line ends that it has.
pub fn addition(file: &[u8], seed: Seed) -> String {
    let end = if file.windows(2).any(|pair| pair == b"\r\n") { "\r\n" } else { "\n" };
    let start = if file.last().is_none_or(|&last| last == b'\n') { "" } else { end };
    format!("{start}{seed}{end}")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn line() -> impl Strategy<Value = (Option<Seed>, String)> {
        let parts = (any::<Option<[u8; 16]>>(), any::<bool>(), "[ \t]{0,2}", "[ \t]{0,2}(#[^\r\n]{0,40})?");
        parts.prop_map(|(bytes, upper, before, after)| {
            let digits = bytes.map_or_else(String::new, |bytes| Seed(bytes).to_string());
            (bytes.map(Seed), format!("{before}{}{after}", if upper { digits.to_uppercase() } else { digits }))
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_file_reads_the_same_however_it_was_saved(
            lines in prop::collection::vec(line(), 0..8),
            mark in "\u{feff}?",
            end in "\n|\r\n|\r",
            new: [u8; 16],
        ) {
            let (seeds, texts): (Vec<_>, Vec<_>) = lines.into_iter().unzip();
            let mut seeds: Vec<Seed> = seeds.into_iter().flatten().collect();
            let mut file = mark + &texts.join(&end);
            prop_assert_eq!(parse(file.as_bytes()), Ok(seeds.clone()));

            let error = parse(format!("{file}{end}seed").as_bytes()).unwrap_err();
            let expected = format!("line {}:", texts.len().max(1) + 1);
            prop_assert!(error.starts_with(&expected), "{}", error);

            file += &addition(file.as_bytes(), Seed(new));
            seeds.push(Seed(new));
            prop_assert_eq!(parse(file.as_bytes()), Ok(seeds));
        }

        #[test]
        fn any_bytes_give_seeds_or_a_short_error(bytes: Vec<u8>) {
            if let Err(error) = parse(&bytes) {
                prop_assert!(error.starts_with("line ") && error.len() < 600 && !error.contains('\n'));
            }
        }
    }
}

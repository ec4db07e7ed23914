//! The conversions in the formats of `printf` and `scanf`, which say what memory such a call uses.
//!
//! Both parsers stop at a conversion that they do not know, and at a numbered argument such as `%1$s`,
//! since the arguments after it could be of any type.

const POINTER: usize = 8;
/// The size of a `wchar_t`.
pub const WIDE: usize = 4;

/// What `printf` does with its next argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Printed {
    Integer,
    Double,
    LongDouble,
    /// Reads a string whose characters have `unit` bytes.
    Text {
        unit: usize,
        precision: Precision,
    },
    /// `%n` writes so many bytes.
    Count(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    None,
    Fixed(usize),
    /// The argument before the string.
    Argument,
}

/// What `scanf` writes through its next argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scanned {
    Bytes(usize),
    /// A string whose characters have `unit` bytes.
    Text {
        unit: usize,
    },
    /// `%n`, which the result of `scanf` does not count.
    Count(usize),
}

/// The arguments of `printf`, in order.
pub fn printed(format: &[u8]) -> impl Iterator<Item = Printed> {
    let mut parser = Parser(format);
    core::iter::from_fn(move || parser.printed()).flatten().flatten()
}

/// The arguments of `scanf`, in order.
pub fn scanned(format: &[u8]) -> impl Iterator<Item = Scanned> {
    let mut parser = Parser(format);
    core::iter::from_fn(move || parser.scanned()).flatten()
}

/// A length modifier.
#[derive(Clone, Copy, PartialEq)]
enum Length {
    Char,
    Short,
    Default,
    Long,
    LongLong,
}

impl Length {
    fn of_integer(self) -> usize {
        match self {
            Length::Char => 1,
            Length::Short => 2,
            Length::Default => 4,
            Length::Long | Length::LongLong => 8,
        }
    }

    fn of_character(self, conversion: u8) -> usize {
        if matches!(self, Length::Long | Length::LongLong) || conversion.is_ascii_uppercase() { WIDE } else { 1 }
    }
}

/// The rest of a format.
struct Parser<'format>(&'format [u8]);

impl Parser<'_> {
    fn take(&mut self, any_of: &[u8]) -> Option<u8> {
        self.0.first().filter(|byte| any_of.contains(byte))?;
        self.0.split_off_first().copied()
    }

    fn skip_past(&mut self, wanted: u8) -> Option<()> {
        self.0 = &self.0[self.0.iter().position(|&byte| byte == wanted)? + 1..];
        Some(())
    }

    fn number(&mut self) -> Option<usize> {
        let digits = core::iter::from_fn(|| self.take(b"0123456789")).map(|digit| usize::from(digit - b'0'));
        digits.reduce(|number, digit| number.saturating_mul(10).saturating_add(digit))
    }

    fn length(&mut self) -> Length {
        match self.take(b"hlLqjzZt") {
            None => Length::Default,
            Some(b'h') => self.take(b"h").map_or(Length::Short, |_| Length::Char),
            Some(b'l') => self.take(b"l").map_or(Length::Long, |_| Length::LongLong),
            Some(b'L' | b'q') => Length::LongLong,
            Some(_) => Length::Long,
        }
    }

    /// The arguments of the next conversion: its width, its precision and its value.
    fn printed(&mut self) -> Option<[Option<Printed>; 3]> {
        self.skip_past(b'%')?;
        while self.take(b"-+ #0'I").is_some() {}
        let width = self.take(b"*").map(|_| Printed::Integer);
        self.number();
        let precision = match self.take(b".") {
            None => Precision::None,
            Some(_) if self.take(b"*").is_some() => Precision::Argument,
            Some(_) => Precision::Fixed(self.number().unwrap_or(0)),
        };
        let length = self.length();
        let value = match *self.0.split_off_first()? {
            b'%' | b'm' => None,
            b'd' | b'i' | b'o' | b'u' | b'x' | b'X' | b'b' | b'B' | b'c' | b'C' | b'p' => Some(Printed::Integer),
            byte if is_floating(byte) && length == Length::LongLong => Some(Printed::LongDouble),
            byte if is_floating(byte) => Some(Printed::Double),
            byte @ (b's' | b'S') => Some(Printed::Text { unit: length.of_character(byte), precision }),
            b'n' => Some(Printed::Count(length.of_integer())),
            _ => return None,
        };
        Some([width, (precision == Precision::Argument).then_some(Printed::Integer), value])
    }

    /// The argument of the next conversion, if it has one.
    fn scanned(&mut self) -> Option<Option<Scanned>> {
        self.skip_past(b'%')?;
        let mut assigns = true;
        while let Some(flag) = self.take(b"*'I") {
            assigns &= flag != b'*';
        }
        let (width, allocates, length) = (self.number(), self.take(b"m").is_some(), self.length());
        let value = match *self.0.split_off_first()? {
            b'%' => return Some(None),
            b'd' | b'i' | b'o' | b'u' | b'x' | b'X' | b'b' => Scanned::Bytes(length.of_integer()),
            // Before C99 `%as` allocated a string, and which meaning a call has is not in its format.
            b'a' if self.take(b"sS[").is_some() => return None,
            byte if is_floating(byte) => Scanned::Bytes(match length {
                Length::LongLong => 10,
                Length::Long => 8,
                _ => 4,
            }),
            b'p' => Scanned::Bytes(POINTER),
            byte @ (b'c' | b'C') => Scanned::Bytes(length.of_character(byte).saturating_mul(width.unwrap_or(1))),
            byte @ (b's' | b'S') => Scanned::Text { unit: length.of_character(byte) },
            b'[' => {
                self.take(b"^");
                self.take(b"]");
                self.skip_past(b']')?;
                Scanned::Text { unit: length.of_character(b'[') }
            }
            b'n' => Scanned::Count(length.of_integer()),
            _ => return None,
        };
        Some(assigns.then_some(if allocates { Scanned::Bytes(POINTER) } else { value }))
    }
}

fn is_floating(conversion: u8) -> bool {
    b"aefg".contains(&conversion.to_ascii_lowercase())
}

#[cfg(test)]
mod tests {
    use alloc::string::String;
    use alloc::vec::Vec;

    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    const PRINTED: &[(&str, &[Printed])] = &[
        ("%%", &[]),
        ("%m", &[]),
        ("%-08llx", &[Printed::Integer]),
        ("%*.*f", &[Printed::Integer, Printed::Integer, Printed::Double]),
        ("%LG", &[Printed::LongDouble]),
        ("%10s", &[Printed::Text { unit: 1, precision: Precision::None }]),
        ("%.s", &[Printed::Text { unit: 1, precision: Precision::Fixed(0) }]),
        ("%.12ls", &[Printed::Text { unit: WIDE, precision: Precision::Fixed(12) }]),
        ("%.*s", &[Printed::Integer, Printed::Text { unit: 1, precision: Precision::Argument }]),
        ("%hhn", &[Printed::Count(1)]),
    ];

    const SCANNED: &[(&str, &[Scanned])] = &[
        ("%%", &[]),
        ("%*5d", &[]),
        ("%*[^%]", &[]),
        ("%hd", &[Scanned::Bytes(2)]),
        ("%lf", &[Scanned::Bytes(8)]),
        ("%3c", &[Scanned::Bytes(3)]),
        ("%ms", &[Scanned::Bytes(POINTER)]),
        ("%9[^]%]", &[Scanned::Text { unit: 1 }]),
        ("%S", &[Scanned::Text { unit: WIDE }]),
        ("%zn", &[Scanned::Count(8)]),
    ];

    /// A format of the chosen conversions with text between them, and all their arguments.
    fn compose<T: Copy>(table: &[(&str, &[T])], pieces: &[(usize, String)]) -> (String, Vec<T>) {
        let format = pieces.iter().flat_map(|(row, text)| [table[*row].0, text]).collect();
        (format, pieces.iter().flat_map(|(row, _)| table[*row].1).copied().collect())
    }

    proptest! {
        #![proptest_config(Config { cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_format_has_the_arguments_of_its_conversions(pieces in prop::collection::vec((0..10usize, "[a-z *.]{0,3}"), 0..6)) {
            let (format, expected) = compose(PRINTED, &pieces);
            prop_assert_eq!(printed((format + "%1$s%d").as_bytes()).collect::<Vec<_>>(), expected);
            let (format, expected) = compose(SCANNED, &pieces);
            prop_assert_eq!(scanned((format + "%1$s%d").as_bytes()).collect::<Vec<_>>(), expected);
        }

        #[test]
        fn any_text_parses_with_no_more_arguments_than_it_can_name(format in r"[%*.\[\]^$9hlLmnscdfa]{0,40}") {
            let count = |wanted| format.matches(wanted).count();
            prop_assert!(printed(format.as_bytes()).count() <= count('%') + count('*'));
            prop_assert!(scanned(format.as_bytes()).count() <= count('%'));
        }
    }
}

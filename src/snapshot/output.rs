//! A run's stdout and stderr.

use alloc::vec::Vec;

/// How much of the end of each stream is kept; the same as under the exec runner.
const KEPT: usize = 4 << 20;

#[derive(Default)]
pub struct Output {
    streams: [Vec<u8>; 2],
    /// What the program wrote before the point that all runs start from.
    prefixes: [Vec<u8>; 2],
    /// The encoded report of the first call that needed a fork.
    pub fork_reason: Option<Vec<u8>>,
}

impl Output {
    #[inline]
    pub fn append(&mut self, stream: usize, bytes: &[u8]) {
        let stream = &mut self.streams[stream];
        stream.extend_from_slice(&bytes[bytes.len().saturating_sub(KEPT)..]);
        if stream.len() > 2 * KEPT {
            stream.drain(..stream.len() - KEPT);
        }
    }

    pub fn end_prefix(&mut self) {
        self.prefixes = self.streams.clone();
    }

    #[inline]
    pub fn begin_run(&mut self) {
        for (stream, prefix) in self.streams.iter_mut().zip(&self.prefixes) {
            stream.clear();
            if !prefix.is_empty() {
                stream.extend_from_slice(prefix);
            }
        }
    }

    #[inline]
    pub fn streams(&self) -> [&[u8]; 2] {
        self.streams.each_ref().map(|stream| &stream[stream.len().saturating_sub(KEPT)..])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_run_starts_from_the_prefix_and_keeps_the_end_of_its_output() {
        let mut output = Output::default();
        output.append(0, b"set-up ");
        output.end_prefix();
        for _ in 0..3 {
            output.append(1, &alloc::vec![b'a'; KEPT - 1]);
        }
        output.append(1, b"end");
        assert!(output.streams()[1].len() == KEPT && output.streams()[1].ends_with(b"aend"));
        output.begin_run();
        output.append(0, b"run");
        assert_eq!(output.streams(), [&b"set-up run"[..], b""]);
    }
}

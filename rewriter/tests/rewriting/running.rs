use proptest::prelude::*;
use unthread_rewriter::patcher::Probes;
use unthread_rewriter::probe::Kind;

use crate::loaded::{Loaded, WORDS};

fn select(locked: bool, plain: bool) {
    WORDS
        .with(|words| words.iter().zip([false, false, locked, plain]).for_each(|(word, value)| word.set(value.into())));
}

#[test]
fn the_threads_words_select_the_probes_and_each_names_its_access() {
    #[rustfmt::skip]
    let function = [
        0xb9, 2, 0, 0, 0,             //  0  mov ecx, 2
        0x48, 0x8b, 0x04, 0xcf,       //  5  mov rax, [rdi + rcx * 8]
        0xff, 0x47, 0x04,             //  9  inc dword [rdi + 4]
        0xe2, 0xf7,                   // 12  loop 5
        0xf0, 0x66, 0xff, 0x07,       // 14  lock inc word [rdi]
        0x48, 0x89, 0x44, 0x24, 0xf8, // 18  mov [rsp - 8], rax
        0xb1, 3,                      // 23  mov cl, 3
        0xf3, 0xaa,                   // 25  rep stosb
        0xc3,
    ];
    let loaded = Loaded::new(&[&function]);
    assert_eq!(loaded.patch(Probes::Full).left_alone, 0);
    let mut data = [0; 3];
    let at = data.as_ptr() as u64;
    let (round, locked, repeat) = ((Kind::Loop, 5, 0, 0), (Kind::Locked, 14, at, 2), (Kind::Call, 25, 0, 0));
    let (read, modify) = (|offset| (Kind::Read, 5, at + offset, 8), (Kind::Modify, 9, at + 4, 4));
    select(false, false);
    assert_eq!(loaded.call(&mut data).1, [round, round, repeat]);
    select(true, false);
    assert_eq!(loaded.call(&mut data).1, [round, round, locked, repeat]);
    select(true, true);
    let all = [round, read(16), modify, round, read(8), modify, locked, repeat, (Kind::Write, 25, at, 3)];
    assert_eq!(loaded.call(&mut data).1, all);
}

#[test]
fn rounds_and_calls_are_charged_for_the_shortest_way_to_them() {
    let increments = |count: usize| [0x48, 0xff, 0xc0].repeat(count);
    // mov ecx, 10; 37 increments; jz over the next 20; dec ecx; jnz to the first increment
    let round = [increments(37), vec![0x74, 60], increments(20), vec![0xff, 0xc9, 0x0f, 0x85]].concat();
    let back = (-(round.len() as i32 + 4)).to_le_bytes();
    // 28 increments; call the next function; ret
    let caller = [&[0xb9, 10, 0, 0, 0], &round[..], &back, &increments(28), &[0xe8, 1, 0, 0, 0, 0xc3]].concat();
    // add rax, [rdi]; 998 increments; ret
    let callee = [vec![0x48, 0x03, 0x07], increments(998), vec![0xc3]].concat();
    let loaded = Loaded::new(&[&caller, &callee]);
    assert_eq!(loaded.patch(Probes::Full).left_alone, 0);
    select(false, false);
    WORDS.with(|words| words[..2].iter().for_each(|word| word.set(1_000)));
    assert_eq!(loaded.call(&mut [0]).1, []);
    let spent = WORDS.with(|words| [0, 1].map(|index| 1_000 - words[index].get()));
    assert_eq!(spent, [10 * 40 / 4, (40 + 28 + 1 + 16) / 4 + 1_000 / 4]);
}

/// Instructions that use only rax, rdx, the flags, the red zone and the 32 bytes at rdi; and whether each accesses those.
const INSTRUCTIONS: [(&[u8], bool); 14] = [
    (&[0x48, 0x03, 0x07], true),              // add rax, [rdi]
    (&[0x48, 0x11, 0x47, 0x08], true),        // adc [rdi + 8], rax
    (&[0x8b, 0x57, 0x10], true),              // mov edx, [rdi + 16]
    (&[0x89, 0x07], true),                    // mov [rdi], eax
    (&[0x0f, 0x9c, 0x47, 0x18], true),        // setl [rdi + 24]
    (&[0x48, 0x87, 0x57, 0x10], true),        // xchg [rdi + 16], rdx
    (&[0x48, 0x0f, 0x44, 0x47, 0x08], true),  // cmove rax, [rdi + 8]
    (&[0x48, 0x39, 0xd0], false),             // cmp rax, rdx
    (&[0x48, 0x19, 0xd0], false),             // sbb rax, rdx
    (&[0x0f, 0x90, 0xc2], false),             // seto dl
    (&[0x48, 0x92], false),                   // xchg rax, rdx
    (&[0x90], false),                         // nop
    (&[0x48, 0x89, 0x44, 0x24, 0x80], false), // mov [rsp - 128], rax
    (&[0x48, 0x33, 0x54, 0x24, 0x80], false), // xor rdx, [rsp - 128]
];
/// `add rax, 3; ret`. It sets the flags, which no caller may rely on.
const HELPER: [u8; 5] = [0x48, 0x83, 0xc0, 3, 0xc3];
/// `xor eax, eax; xor edx, edx; mov [rsp - 128], rax; mov esi, 3`
const PROLOGUE: [u8; 14] = [0x31, 0xc0, 0x31, 0xd2, 0x48, 0x89, 0x44, 0x24, 0x80, 0xbe, 3, 0, 0, 0];
/// `inc r8d`, written so that it keeps the flags.
const COUNT_ACCESS: [u8; 4] = [0x45, 0x8d, 0x40, 1];

#[derive(Clone, Debug)]
enum Piece {
    Instruction(usize),
    /// Calls the helper, and then gives the flags a value again.
    Call(usize),
    /// Jumps over the instruction on a condition.
    Skip(u8, usize),
}

fn pieces() -> impl Strategy<Value = Vec<Piece>> {
    let any = || 0..INSTRUCTIONS.len();
    let keeps_flags = prop::sample::select(vec![2, 3, 5, 10, 11]);
    let piece = prop_oneof![
        3 => any().prop_map(Piece::Instruction),
        2 => keeps_flags.prop_map(Piece::Call),
        1 => (0..16u8, any()).prop_map(|(condition, index)| Piece::Skip(condition, index)),
    ];
    prop::collection::vec(piece, 0..40)
}

/// A function that goes through `pieces` three times. With `counts` it gives the number of its accesses.
fn assemble(pieces: &[Piece], counts: bool) -> Vec<u8> {
    let bytes = |index: usize| match INSTRUCTIONS[index] {
        (bytes, true) if counts => [bytes, &COUNT_ACCESS].concat(),
        (bytes, _) => bytes.to_vec(),
    };
    let (mut code, mut calls) = ([&[0x45, 0x31, 0xc0][..], &PROLOGUE].concat(), Vec::new());
    let head = code.len();
    for piece in pieces {
        match *piece {
            Piece::Instruction(index) => code.extend(bytes(index)),
            Piece::Skip(condition, index) => {
                code.extend([vec![0x70 | condition, bytes(index).len() as u8], bytes(index)].concat())
            }
            Piece::Call(index) => {
                // Two calls with one short instruction between them leave the least room for a jump.
                for after in [bytes(index), vec![0x48, 0x39, 0xd0, 0x48, 0x89, 0x44, 0x24, 0x80]] {
                    code.extend([0xe8, 0, 0, 0, 0]);
                    calls.push(code.len());
                    code.extend(after);
                }
            }
        }
    }
    code.extend([0x83, 0xee, 1, 0x0f, 0x85]); // sub esi, 1; jnz head
    code.extend((head as i32 - code.len() as i32 - 4).to_le_bytes());
    code.extend(if counts { [0x44, 0x89, 0xc0, 0xc3] } else { [0x48, 0x01, 0xd0, 0xc3] }); // rax = r8, or rax += rdx
    let helper = code.len();
    calls.into_iter().for_each(|end| code[end - 4..end].copy_from_slice(&((helper - end) as i32).to_le_bytes()));
    code
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_patched_function_computes_the_same_and_has_each_access_probed(pieces in pieces(), data: [u64; 4]) {
        let load = |counts| Loaded::new(&[&assemble(&pieces, counts), &HELPER]);
        let accesses = load(true).call(&mut data.clone()).0;
        let mut expected = data;
        let result = load(false).call(&mut expected).0;
        for (probes, plain) in [(Probes::Light, false), (Probes::Full, false), (Probes::Full, true)] {
            let (loaded, mut actual) = (load(false), data);
            prop_assert_eq!(loaded.patch(probes).left_alone, 0);
            select(true, plain);
            let (patched, hits) = loaded.call(&mut actual);
            prop_assert_eq!((patched, actual), (result, expected));
            let probed = hits.iter().filter(|hit| !matches!(hit.0, Kind::Loop | Kind::Call)).count() as u64;
            prop_assert!(!plain || probed == accesses, "{probed} of {accesses}");
        }
    }
}

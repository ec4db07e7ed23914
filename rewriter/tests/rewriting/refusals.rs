use proptest::prelude::*;
use unthread_rewriter::function::{Function, Refusal};
use unthread_rewriter::patcher::Probes;

use crate::loaded::Loaded;

fn refusal(function: &[u8]) -> Option<Refusal> {
    let loaded = Loaded::new(&[function]);
    let module = loaded.module();
    Function::decode(&module, 0, &|index| module.bytes_of(index).1).err()
}

#[test]
fn a_function_is_left_alone_unless_every_way_into_it_is_known() {
    // mov eax, [rdi]; ret
    assert_eq!(refusal(&[0x8b, 0x07, 0xc3]), None);
    assert_eq!(refusal(&[0x8b, 0x07, 0x06, 0xc3]), Some(Refusal::Undecodable));
    // je past the prefix; lock inc dword [rdi]; ret
    assert_eq!(refusal(&[0x74, 1, 0xf0, 0xff, 0x07, 0xc3]), Some(Refusal::Undecodable));
    // mov eax, [the constant]; ret; a constant that also decodes
    assert_eq!(refusal(&[0x8b, 0x05, 1, 0, 0, 0, 0xc3, 0x8b, 0x07, 0x8b, 0x07]), Some(Refusal::UnknownEntries));
    // jmp rdi; then a block that no table lists
    assert_eq!(refusal(&[0xff, 0xe7, 0x8b, 0x07, 0xc3]), Some(Refusal::UnknownEntries));
}

#[test]
fn the_trap_that_rustc_puts_after_a_table_jump_is_no_hidden_block() {
    // jmp rdi; ud2
    assert_eq!(refusal(&[0xff, 0xe7, 0x0f, 0x0b]), None);
}

#[test]
fn a_neighbour_can_still_jump_into_a_function() {
    // mov eax, 1; jmp into the second, past its first instruction
    let first = [0xb8, 1, 0, 0, 0, 0xeb, 2];
    // xor eax, eax; five times add eax, [rdi]; ret
    let second = [0x31, 0xc0, 0x03, 0x07, 0x03, 0x07, 0x03, 0x07, 0x03, 0x07, 0x03, 0x07, 0xc3];
    let loaded = Loaded::new(&[&first, &second]);
    loaded.patch(Probes::Full);
    assert_eq!(loaded.call(&mut [10]).0, 51);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn any_bytes_are_rewritten_or_refused(functions in prop::collection::vec(prop::collection::vec(any::<u8>(), 1..24), 1..40)) {
        let coverage = Loaded::new(&functions.iter().map(Vec::as_slice).collect::<Vec<_>>()).patch(Probes::Full);
        prop_assert!(coverage.probed as usize <= functions.len());
        prop_assert_eq!(coverage.example != 0, coverage.left_alone > 0);
    }
}

use super::effect::{CARRY, FLAGS};
use super::x86_64::{LONGEST_INSTRUCTION, decode};
use super::*;

fn machine() -> Machine {
    let registers = core::array::from_fn(|index| 0x1000 * (index as u64 + 1));
    Machine { registers, instruction: 0x40_0000, thread_pointer: 0x70_0000, ..Machine::default() }
}

#[test]
fn addresses_are_computed_as_the_processor_does() {
    let table: [(&[u8], u64, u8); 6] = [
        // cmp dword [rip + 0x10], 1
        (&[0x83, 0x3d, 0x10, 0, 0, 0, 1], 0x40_0017, 4),
        // mov rax, [rbp - 8]
        (&[0x48, 0x8b, 0x45, 0xf8], 0x5ff8, 8),
        // movzx eax, byte [r12 + r9 * 4]
        (&[0x43, 0x0f, 0xb6, 0x04, 0x8c], 0xd000 + 4 * 0xa000, 1),
        // mov eax, fs:[-4]
        (&[0x64, 0x8b, 0x04, 0x25, 0xfc, 0xff, 0xff, 0xff], 0x6f_fffc, 4),
        // lock cmpxchg16b [rdi]
        (&[0xf0, 0x48, 0x0f, 0xc7, 0x0f], 0x8000, 16),
        // ret
        (&[0xc3], 0x5000, 8),
    ];
    for (code, address, size) in table {
        assert_eq!(decode(code, &machine()).map(|effect| effect.load), Some(Span { address, size }), "{code:x?}");
    }
}

#[test]
fn clearing_a_register_depends_on_nothing() {
    let effect = decode(&[0x31, 0xc0], &machine()).unwrap();
    assert_eq!((effect.reads, effect.writes), (0, 1 | CARRY | FLAGS));
}

#[test]
fn what_must_not_be_stepped_is_unknown() {
    let (syscall, interrupt, push_flags, copy) = ([0x0f, 0x05], [0xcd, 0x80], [0x9c, 0x90], [0xf3, 0xa4]);
    for code in [syscall, interrupt, push_flags, copy] {
        assert_eq!(decode(&code, &machine()), None);
    }
}

#[test]
fn any_bytes_are_decoded_or_refused() {
    let mut known = 0;
    for seed in 0..200_000 {
        let code = (u128::from(crate::mix(seed, 1)) << 64 | u128::from(crate::mix(seed, 2))).to_le_bytes();
        if let Some(effect) = decode(&code[..1 + seed as usize % LONGEST_INSTRUCTION], &machine()) {
            assert!(effect.load.size <= 16 && effect.store.size <= 16, "{code:x?}");
            known += 1;
        }
    }
    assert!(known > 50_000, "{known}");
}

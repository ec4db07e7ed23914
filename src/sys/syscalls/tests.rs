use alloc::vec::Vec;

use libc::*;

use super::*;

fn buffers(number: c_long, args: [usize; 6], result: Option<usize>) -> Vec<(usize, usize, Access, bool)> {
    let mut found = Vec::new();
    describe(number, &args).buffers(&args, result, |it| found.push((it.address, it.length, it.access, it.is_data)));
    found
}

#[test]
fn names() {
    assert_eq!(name(SYS_sched_get_priority_max), "sched_get_priority_max");
    assert_eq!(name(-1), "system call -1");
    assert_eq!(describe(100_000, &[0; 6]).effect, Effect::Lasting);
}

#[test]
fn a_command_picks_the_row() {
    let fcntl = |command: c_int| describe(SYS_fcntl, &[3, command as usize, 0, 0, 0, 0]);
    assert!(fcntl(F_SETLKW).is_cancellation_point() && fcntl(F_SETLKW).can_block());
    assert!(fcntl(F_SETLK).is_scheduling_point() && !fcntl(F_SETLK).is_cancellation_point());
    assert_eq!(
        [F_GETFL, F_DUPFD, F_SETOWN].map(|it| fcntl(it).effect),
        [Effect::Nothing, Effect::Duplicates, Effect::Lasting]
    );
}

#[test]
fn a_result_cuts_the_data_across_vectors() {
    let parts = [[0x10_000usize, 4], [0x20_000, 4], [0x30_000, 4]];
    let array = (parts.as_ptr() as usize, 48, Access::Read, false);
    assert_eq!(
        buffers(SYS_readv, [0, array.0, 3, 0, 0, 0], Some(6)),
        [array, (0x10_000, 4, Access::Write, true), (0x20_000, 2, Access::Write, true)]
    );
    assert_eq!(buffers(SYS_readv, [0, array.0, 3, 0, 0, 0], None).len(), 4);
    assert_eq!(buffers(SYS_read, [0, 0x10_000, 9, 0, 0, 0], Some(0)), []);
}

#[test]
fn null_is_bad_only_where_a_structure_is_required() {
    let is_bad = |number, args| describe(number, &args).has_bad_structure(&args);
    assert!(is_bad(SYS_nanosleep, [0; 6]) && is_bad(SYS_recvmsg, [0; 6]) && is_bad(SYS_poll, [0, 1, 0, 0, 0, 0]));
    assert!(!is_bad(SYS_ppoll, [0; 6]) && !is_bad(SYS_futex, [0, FUTEX_WAKE as usize, 1, 7, 0, 0]));
}

#[test]
fn paths_have_their_directory_and_rule_for_links() {
    let paths = |number, args: [usize; 6]| -> Vec<_> {
        describe(number, &args).paths(number, &args).map(|it| (it.index, it.directory, it.follows, it.usage)).collect()
    };
    assert_eq!(
        paths(SYS_linkat, [3, 0, 4, 0, AT_SYMLINK_FOLLOW as usize, 0]),
        [(1, 3, true, PathUse::Change), (3, 4, false, PathUse::Create)]
    );
    assert_eq!(paths(SYS_open, [0, (O_CREAT | O_EXCL) as usize, 0, 0, 0, 0]), [(0, AT_FDCWD, false, PathUse::Open)]);
    assert_eq!(paths(SYS_newfstatat, [5, 0, 0, 0, 0, 0]), [(1, 5, true, PathUse::Inspect)]);
}

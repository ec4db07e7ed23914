//! `unthread-fuzz`.

use std::collections::BTreeSet;
use std::fs;

use c_tests::*;

use crate::behaviours;

fn classic(options: &[&str]) -> Command {
    command(bin("unthread-fuzz")).options(options)
}

#[test]
fn only_the_failing_seed_is_printed() {
    let output = classic(&["-p"]).arg(behaviours()).arg("fail").output();
    let seed = output.assert_status(1).stdout.strip_suffix('\n').unwrap();
    unthread(["run", "--seed", seed]).program(behaviours()).arg("fail").output().assert_status(134);
    assert_eq!(fs::read_dir(&output.directory).unwrap().count(), 0, "it saves nothing");
}

#[test]
fn every_spelling_of_a_count_tries_so_many_seeds() {
    let spellings: [&[&str]; 6] = [
        &["-f3"],
        &["-f", "3"],
        &["--fuzz=3"],
        &["-p", "-f3"],
        &["-f3", "-p2", "--"],
        &["--parallelism=2", "--fuzz", "3"],
    ];
    for options in spellings {
        let output = classic(options).args(["sh", "-c", "echo noise; echo $UNTHREAD_SEED $0 >> tried", "-f9"]).output();
        let tried = read(output.assert_status(0).assert_stdout("").directory.join("tried"));
        assert_eq!(tried.lines().filter_map(|line| line.strip_suffix(" -f9")).collect::<BTreeSet<_>>().len(), 3);
        assert_eq!(tried.lines().count(), 3, "{options:?}");
    }
}

#[test]
fn a_file_is_replayed_and_grows_only_with_fuzzing() {
    let directory = scratch();
    let search = |options, mode| classic(options).arg(behaviours()).args([mode, "runs"]).dir(&directory).output();
    search(&["-s", "seeds"], "fail").assert_status(255).assert_stderr_has("seeds");
    search(&["-s", "seeds", "-f2"], "pass").assert_status(0);
    assert_eq!(read(directory.path().join("seeds")), "");

    let seed = search(&["--seeds", "seeds", "-f"], "fail").assert_status(1).stdout.clone();
    search(&["-sseeds"], "fail").assert_status(1).assert_stdout(&seed);
    search(&["-s", "seeds", "-f"], "fail").assert_status(1).assert_stdout(&seed);
    assert_eq!(read(directory.path().join("seeds")), seed);

    search(&["-s", "seeds"], "count").assert_status(0);
    search(&["-s", "seeds", "-f4"], "count").assert_status(0);
    assert_eq!(read(directory.path().join("runs")).len(), 1 + 5);
}

#[test]
fn its_own_errors_give_255() {
    let lines: [&[&str]; 6] =
        [&[], &["-fx", "true"], &["-p0", "true"], &["--nonsense", "true"], &["-s"], &["-f1", "no-such-program"]];
    for words in lines {
        assert_ne!(classic(words).output().assert_status(255).assert_stdout("").stderr, "");
    }
    classic(&["--help"]).output().assert_status(0).assert_stdout_has("--parallelism");
}

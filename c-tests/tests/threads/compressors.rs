//! Debian's threaded compressors, as they are installed.

use c_tests::*;

#[test]
fn compressors_give_their_native_bytes() {
    // zstd's smallest job is 512 KiB, so each compressor gets at least four.
    let text: String = (0..70_000).map(|line| seed(line % 500) + "\n").collect();
    let directory = scratch();
    let input = directory.path().join("input");
    std::fs::write(&input, text).expect("a writable scratch directory");
    let lines: [&[&str]; 3] = [
        &["pigz", "-p4", "-1", "-c"],
        &["xz", "-T4", "-0", "--block-size=256KiB", "-c"],
        &["zstd", "-T4", "-1", "-B512KiB", "-c"],
    ];
    each(&lines, |line| {
        let complete = |start: Command| start.args(&line[1..]).arg(&input).output();
        let native = complete(command(line[0]));
        native.assert_status(0);
        for number in 0..20 {
            let controlled = complete(run(line[0], number));
            let same = controlled.assert_status(0).stdout_bytes == native.stdout_bytes;
            assert!(same, "{} differs with seed {}", line[0], seed(number));
        }
    });
}

use proptest::prelude::*;

use super::*;

const FAILED: Ending = Ending::Exited(1);
const ABORTED: Ending = Ending::Signalled(SIGABRT);

/// Each check as `FILE:LINE MESSAGE`.
fn read(ending: Ending, stdout: &str, stderr: &str) -> Vec<String> {
    let show = |check: FailedCheck| match check.location {
        Some((file, line)) => format!("{file}:{line} {}", check.message),
        None => check.message,
    };
    failed_checks(ending, stdout.as_bytes(), stderr.as_bytes()).into_iter().map(show).collect()
}

fn signature(stderr: &str) -> u64 {
    failed_checks(FAILED, b"", stderr.as_bytes())[0].signature()
}

#[test]
fn googletest() {
    let stdout = "[ RUN      ] A.B\n\
        a.cpp:3: Failure\nExpected equality of these values:\n  a\n    Which is: 1\n  13\n\
        a.cpp:4: Failure\nValue of: a > 1\n  Actual: false\nExpected: true\n\
        my tests/a.cpp:5: Failure\nExpected: (a) >= (2), actual: 1 vs 2\n\n\
        a.cpp:3: Failure\nFailed\nthe same line again\n\
        unknown file: Failure\nC++ exception with description \"boom\" thrown in the test body.\n\
        \x1b[0;31m[  FAILED  ] \x1b[mA.B (0 ms)\n";
    assert_eq!(
        read(FAILED, stdout, ""),
        [
            "a.cpp:3 check failed: a == 13, with 1 == 13",
            "a.cpp:4 check failed: a > 1, actual: false, expected: true",
            "my tests/a.cpp:5 check failed: (a) >= (2), actual: 1 vs 2",
            "check failed: C++ exception with description \"boom\" thrown in the test body.",
        ]
    );
}

#[test]
fn address_sanitizer() {
    let report = |frame: &str| {
        let text = format!(
            "==7==ERROR: AddressSanitizer: attempting double-free on 0x60 in thread T0:\n\
             \x20   #0 0x7f in free ../src/libsanitizer/asan/asan_malloc_linux.cpp:52\n    #1 0x55 in drop(int, int) {frame}\n\n\
             freed by thread T0 here:\n    #0 0x55 in main b.c:3\n\nSUMMARY: AddressSanitizer: double-free in free\n==7==ABORTING\n"
        );
        read(FAILED, "", &text)
    };
    assert_eq!(report("a.c:12"), ["a.c:12 AddressSanitizer: double-free"]);
    assert_eq!(report("a.c:12:5"), ["a.c:12 AddressSanitizer: double-free"]);
    assert_eq!(report("(/bin/a+0x12)"), ["AddressSanitizer: double-free"]);
}

#[test]
fn catch2_doctest_and_boost() {
    let catch2 = "a.cpp:2\n.......\n\na.cpp:7: FAILED:\r\n  CHECK( a == 13 )\r\nwith expansion:\r\n  1 == 13\r\n\r\n\
        a.cpp:8: FAILED - but was ok:\n  CHECK_NOFAIL( b )\n\na.cpp:9: FAILED:\nexplicitly with message:\n  lost\n";
    let expected = ["a.cpp:7 check failed: CHECK( a == 13 ), with 1 == 13", "a.cpp:9 check failed: lost"];
    assert_eq!(read(FAILED, catch2, ""), expected);
    let doctest = "a.cpp:7: FATAL ERROR: REQUIRE( a == 13 ) is NOT correct!\n  values: REQUIRE( 1 == 13 )\n";
    assert_eq!(read(FAILED, doctest, ""), ["a.cpp:7 check failed: REQUIRE( a == 13 ), with 1 == 13"]);
    let boost = "a.cpp(7): \x1b[1;31;49merror: in \"Deposits\": check a == 13 has failed [1 != 13]\x1b[0;39;49m\n";
    assert_eq!(read(Ending::Exited(201), boost, ""), ["a.cpp:7 check failed: a == 13, with 1 != 13"]);
}

#[test]
fn an_assertion_that_a_framework_catches_comes_first() {
    let boost = "unknown location(0): fatal error: in \"Deposits\": signal: SIGABRT (application abort requested)\n";
    let stderr = "test: a.cpp:9: void A::f(): Assertion `a == 2' failed.\n";
    assert_eq!(read(Ending::Exited(201), boost, stderr)[0], "a.cpp:9 assertion failed: a == 2");
}

#[test]
fn a_column_is_no_part_of_the_message() {
    let compiler = "a.c:1:10: fatal error: b.h: No such file\n";
    assert_eq!(read(Ending::Exited(2), "", compiler), ["a.c:1 fatal error: b.h: No such file"]);
    assert_eq!(read(Ending::Exited(2), "", "a.c:1:10 checks failed\n"), ["a.c:1 10 checks failed"]);
}

#[test]
fn messages_before_an_abort() {
    let glib = "**\nGLib:ERROR:../a.c:2:test_add: assertion failed (a == 2): (1 == 2)\n";
    assert_eq!(read(ABORTED, "", glib), ["../a.c:2 assertion failed (a == 2): (1 == 2)"]);
    assert_eq!(read(Ending::Signalled(SIGTRAP), "Bail out! FATAL-CRITICAL: bad\n", ""), ["CRITICAL: bad"]);
    let libuv = "Assertion failed in test/a.c on line 12: r == 0";
    assert_eq!(read(ABORTED, "", libuv), [format!("test/a.c:12 {libuv}")]);
    assert!(read(ABORTED, "a.cpp:3: Failure\nan earlier one\n", "starting the server\n").is_empty());
    assert!(read(Ending::Signalled(11), "", glib).is_empty() && read(Ending::Exited(0), "", glib).is_empty());
}

#[test]
fn a_test_may_fail_without_a_panic_or_an_assertion() {
    let rust =
        |note: &str| format!("test a ... FAILED\n\nfailures:\n{note}\ntest result: FAILED. 0 passed; 1 failed\n");
    let unexpected = rust("note: test did not panic as expected at a.rs:3:28");
    assert_eq!(read(Ending::Exited(101), &unexpected, ""), ["a.rs:3 the test did not panic as expected"]);
    assert_eq!(read(Ending::Exited(101), &rust(""), "Error: Lost(2)\n"), ["the test returned an error: Lost(2)"]);
    assert_eq!(read(ABORTED, "not ok 1 /a - lost\nBail out!\n", ""), ["not ok 1 /a - lost"]);
}

#[test]
fn a_panic_counts_unless_it_follows_from_another_or_its_test_passed() {
    let stderr = "thread 'rejects' (7) panicked at src/a.rs:3:5:\nas it should\n\
        thread '<unnamed>' panicked at src/a.rs:12:9:\nassertion `left == right` failed\n  left: 1\n right: 2\n\
        thread 'adds' panicked at src/a.rs:20:9:\ncalled `Result::unwrap()` on an `Err` value: Any { .. }\n";
    assert_eq!(
        read(Ending::Exited(101), "test rejects - should panic ... ok\ntest adds ... FAILED\n", stderr),
        ["src/a.rs:12 panic: assertion `left == right` failed, with left 1 and right 2"]
    );
}

#[test]
fn python_unittest() {
    let traceback = |frames: &str, error: &str| format!("Traceback (most recent call last):\n{frames}{error}\n");
    let logged = traceback("  File \"log.py\", line 1, in f\n", "OSError: expected");
    let frames =
        "  File \"/t/a.py\", line 6, in test_b\n    load()\n  File \"/usr/lib/python3.11/json/x.py\", line 3, in y\n";
    let stderr = format!("{logged}{}\nFAIL: test_b\n{}", "=".repeat(70), traceback(frames, "AssertionError: 1 != 2"));
    assert_eq!(read(FAILED, "", &stderr), ["/t/a.py:6 AssertionError: 1 != 2"]);
}

#[test]
fn a_program_that_checks_by_itself() {
    let located = "net.c:40: connect failed, retrying\nfailover.c:7: started\nt.c:80: Failure: total == 2\n";
    assert_eq!(read(FAILED, located, ""), ["t.c:80 Failure: total == 2", "net.c:40 connect failed, retrying"]);
    let verdicts = "not ok 1 later # TODO\nnot ok 2 #todo soon\n[FAIL] the queue is empty\n1 test failed\n";
    assert_eq!(read(FAILED, verdicts, ""), ["[FAIL] the queue is empty"]);
    assert_eq!(read(FAILED, "starting\nlost an update\n\n", ""), ["lost an update"]);
    assert!(read(FAILED, "abab 12\n", "").is_empty());
}

#[test]
fn values_and_their_order_do_not_change_a_signature() {
    assert_eq!(signature("got 12 at 0x7ffe, from reader writer"), signature("got 7 at 0xab, from writer reader"));
    assert_ne!(signature("the queue is empty"), signature("the queue is full"));
    assert_ne!(signature("a.c:1: check failed"), signature("a.c:2: check failed"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn any_output_gives_distinct_checks_of_one_line(pieces in prop::collection::vec(prop::sample::select(&[
        "a.c", ":", "(", "12", "99999999999", ": Failure", ": FAILED:", ": ERROR: ", "ERROR:", "\n", "\n", "é", "fail",
        "\x1b[", "thread 'a' panicked at ", "Traceback (most recent call last):", "  File \"", "\", line ", " ", ".",
        "Expected equality of these values:", "    Which is: ", "): error: in \"", "\": ", ": Assertion `", "' failed.",
    ][..]), 0..40), aborted: bool) {
        let output = pieces.concat();
        let checks = failed_checks(if aborted { ABORTED } else { FAILED }, output.as_bytes(), output.as_bytes());
        prop_assert!(checks.iter().all(|check| !check.message.contains('\n')));
        prop_assert_eq!(checks.iter().map(FailedCheck::signature).collect::<Set<_>>().len(), checks.len());
    }
}

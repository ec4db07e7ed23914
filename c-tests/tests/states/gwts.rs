//! GWTS lattice agreement.

use c_tests::{each, explore, fuzz, read};

use crate::{example, labelled_steps};

#[test]
fn two_nodes_agree_with_the_correct_predicate() {
    let result = explore(example("gwts_two_nodes")).options(["--no-deadlocks"]).passes();
    assert_eq!((&result["observed_states"], &result["complete"]), (&3381.into(), &true.into()));
}

#[test]
fn two_nodes_stall_with_the_buggy_predicate() {
    let failure = explore(example("gwts_two_nodes")).options(["--no-deadlocks"]).arg("buggy").finds("property");
    assert_eq!(failure.output.json()["observed_states"], 2119);
    assert_eq!(labelled_steps(&read(failure.schedule())), 26);
    failure.assert_replays().assert_status(49).assert_stderr_has("inclusivity");
}

#[test]
fn four_nodes_stay_safe_and_reach_every_witness() {
    each(&["standard", "byzantine"], |variant| {
        assert_eq!(fuzz(example("gwts_four_nodes"), 10_000).arg(variant).passes()["schedules"], 10_000);
        for witness in ["decided", "round", "trusted", "refined", "nested"] {
            let search = fuzz(example("gwts_four_nodes"), 10_000).options(["--no-shrink"]).args([variant, witness]);
            assert!(search.finds("property").text("message").contains(&format!("always {witness:?}")));
        }
    });
}

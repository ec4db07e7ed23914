#[test]
#[should_panic]
fn environment() {
    panic!();
}

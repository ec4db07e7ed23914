//! Runs the commands of docs/tutorial.md, and looks for the lines that it shows.

use std::os::unix::fs::symlink;

use c_tests::{read, root, scratch, shell};

#[test]
fn its_commands_print_what_it_shows() {
    let directory = scratch();
    for name in ["examples", "include"] {
        symlink(root().join(name), directory.path().join(name)).unwrap();
    }
    let path = format!("{}:{}", root().join("bin").display(), std::env::var("PATH").unwrap());
    let page = read(root().join("docs/tutorial.md"));
    let blocks = page.split("```console\n").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    let commands: Vec<&str> = blocks.flat_map(|block| block.strip_prefix("$ ").unwrap().split("\n$ ")).collect();
    assert!(commands.len() >= 6);
    for command in commands {
        let (line, shown) = command.split_once('\n').unwrap_or((command, ""));
        let output = shell(&format!("{line} 2>&1")).env("PATH", &path).dir(directory.path()).output();
        if shown.trim().is_empty() {
            output.assert_status(0);
        }
        for piece in shown.lines().flat_map(|line| line.split('…')) {
            output.assert_stdout_has(piece.trim());
        }
    }
}

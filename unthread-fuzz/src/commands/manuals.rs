//! `unthread manuals`: man pages and shell completions, from the definitions behind `--help`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;

#[derive(clap::Args)]
pub struct Args {
    /// A `share` directory, such as ~/.local/share
    directory: PathBuf,
}

pub fn run(Args { directory }: Args) -> Result<ExitCode> {
    let mut unthread = super::Command::command().disable_help_subcommand(true);
    let mut classic = super::classic::Args::command();
    for command in [&mut unthread, &mut classic] {
        let name = command.get_name().to_owned();
        for (shell, file) in [
            (Shell::Bash, format!("bash-completion/completions/{name}")),
            (Shell::Zsh, format!("zsh/site-functions/_{name}")),
            (Shell::Fish, format!("fish/vendor_completions.d/{name}.fish")),
        ] {
            let mut script = Vec::new();
            clap_complete::generate(shell, command, &name, &mut script);
            save(&directory.join(file), &script)?;
        }
    }

    // `man unthread-fuzz` is the page of `unthread fuzz`, as the top page says it is.
    // The classic command has the same name, so its page has a section of its own.
    let subcommands = unthread.get_subcommands().filter(|command| !command.is_hide_set());
    let pages = subcommands.chain([&unthread]).map(|command| (command, "1"));
    for (command, section) in pages.chain([(&classic, "1classic")]) {
        let page = clap_mangen::Man::new(command.clone())
            .section(section)
            .source(concat!("Unthread ", env!("CARGO_PKG_VERSION")));
        let mut text = Vec::new();
        page.render(&mut text)?;
        save(&directory.join("man/man1").join(page.get_filename()), &text)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn save(path: &Path, contents: &[u8]) -> Result<()> {
    path.parent()
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| fs::write(path, contents))
        .with_context(|| format!("cannot write {}", path.display()))
}

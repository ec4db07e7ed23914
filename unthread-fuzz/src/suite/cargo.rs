//! The test binaries of a Cargo project, from the messages of `cargo test --no-run`.

use std::collections::BTreeMap;
use std::env;
use std::path::{self, Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use cargo_config2::Config;
use memchr::memmem;
use serde::Deserialize;
use serde_json::Value;
use unthread_engine::format::ending::Ending;

use super::{FindOptions, Suite, Test, binary, output_of};
use crate::compile::link_flag;
use crate::home::Home;
use crate::launch::{Environment, NativeRun, locate};

const QUERY_TIMEOUT: Duration = Duration::from_secs(120);

/// The fields that matter of `compiler-artifact` and `build-script-executed` messages.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Message {
    package_id: String,
    manifest_path: PathBuf,
    target: CrateTarget,
    profile: Profile,
    executable: Option<PathBuf>,
    out_dir: Option<PathBuf>,
    env: Vec<(String, String)>,
    linked_paths: Vec<String>,
}

#[derive(Default, Deserialize)]
struct CrateTarget {
    name: String,
    kind: Vec<String>,
}

#[derive(Default, Deserialize)]
struct Profile {
    test: bool,
}

#[derive(Deserialize)]
struct Metadata {
    target_directory: PathBuf,
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    manifest_path: PathBuf,
    version: String,
    authors: Vec<String>,
    #[serde(flatten)]
    others: BTreeMap<String, Value>,
}

impl Package {
    /// What Cargo tells a test about its package.
    fn variables(&self) -> Vec<(String, String)> {
        let release = self.version.split('+').next().unwrap_or_default();
        let (numbers, pre) = release.split_once('-').unwrap_or((release, ""));
        let parts = ["version_major", "version_minor", "version_patch"].into_iter().zip(numbers.split('.'));
        let fields =
            ["name", "description", "homepage", "repository", "license", "license_file", "rust_version", "readme"];
        let fields = fields.map(|name| (name, self.others.get(name).and_then(Value::as_str).unwrap_or_default()));
        let authors = self.authors.join(":");
        let all = parts.chain(fields).chain([("version", &*self.version), ("version_pre", pre), ("authors", &authors)]);
        let all = all.map(|(name, value)| (format!("CARGO_PKG_{}", name.to_uppercase()), value.into()));
        all.chain([("CARGO_MANIFEST_PATH".into(), self.manifest_path.to_string_lossy().into())]).collect()
    }
}

fn metadata(folder: &Path) -> Result<Metadata> {
    let mut query = Command::new("cargo");
    query.args(["metadata", "--no-deps", "--format-version=1"]).current_dir(folder);
    Ok(serde_json::from_slice(&output_of(&mut query, QUERY_TIMEOUT)?)?)
}

/// Builds the tests as `cargo test` does, and adds each binary.
pub fn add(suite: &mut Suite, folder: &Path, options: &FindOptions) -> Result<()> {
    ensure!(
        !options.cargo_arguments.iter().any(|argument| argument == "--"),
        "--cargo is for the build, so the tests would not get what follows `--`; choose tests with --filter and --skip"
    );
    let mut build = Command::new("cargo");
    build.args(["test", "--no-run", "--message-format=json-render-diagnostics"]).current_dir(folder);
    build.args(&options.cargo_arguments);
    if options.instrument {
        add_instrumentation(&mut build, &metadata(folder)?)?;
    }
    let run = NativeRun::watch(&mut build)?;
    ensure!(run.ending == Ending::Exited(0), "`cargo test --no-run` could not build the tests");
    // A procedural macro may print to stdout too.
    let lines = run.stdout.split(|&byte| byte == b'\n');
    let messages: Vec<Message> = lines.filter_map(|line| serde_json::from_slice(line).ok()).collect();

    let metadata = metadata(folder)?;
    let configuration = Config::load_with_cwd(folder).context("cannot read Cargo's configuration")?;

    let mut binaries: Vec<_> = messages.iter().filter(|message| message.profile.test).collect();
    // Cargo reports them in the order in which they are finished.
    binaries.sort_by_key(|binary| (&binary.manifest_path, &binary.target.kind, &binary.target.name));
    for binary in binaries {
        let Some(executable) = &binary.executable else { continue };
        let mut environment = environment(binary, executable, &messages, &configuration)?;
        let package = metadata.packages.iter().find(|package| package.manifest_path == binary.manifest_path);
        // Each variable lengthens the command that replays a failure, so a program gets those that it names.
        let constants = binary::constants(executable).unwrap_or_default();
        let named = package.iter().flat_map(|package| package.variables());
        let named = named.filter(|(name, _)| memmem::find(&constants, name.as_bytes()).is_some());
        named.for_each(|(name, value)| environment.set(&name, value));
        let (name, words) = (binary.target.name.clone(), vec![executable.into()]);
        suite.tests.push(Test { name, words, environment, ..Test::default() });
    }
    Ok(())
}

/// The package's folder, the configuration's variables, and those through which a test finds the files that Cargo built.
fn environment(
    binary: &Message,
    executable: &Path,
    messages: &[Message],
    configuration: &Config,
) -> Result<Environment> {
    let package = binary.manifest_path.parent().context("Cargo names no package for a test")?;
    let mut environment = Environment { directory: Some(package.into()), ..Environment::default() };
    for (name, variable) in &configuration.env {
        if variable.force || env::var_os(name).is_none() {
            environment.set(name, &variable.value);
        }
    }
    environment.set("CARGO_MANIFEST_DIR", package);
    if env::var_os("CARGO").is_none() {
        environment.set("CARGO", path::absolute(locate("cargo".as_ref())?)?);
    }
    for message in messages.iter().filter(|message| message.package_id == binary.package_id) {
        message.out_dir.iter().for_each(|directory| environment.set("OUT_DIR", directory));
        message.env.iter().for_each(|(name, value)| environment.set(name, value));
        if let Some(program) = message.executable.as_ref().filter(|_| message.is("bin") && !message.profile.test) {
            environment.set(&format!("CARGO_BIN_EXE_{}", message.target.name), program);
        }
    }

    let deps = executable.parent().unwrap_or(executable);
    let linked = messages.iter().flat_map(|message| &message.linked_paths);
    let linked = linked.map(|path| Path::new(path.split_once('=').map_or(path.as_str(), |(_, path)| path)));
    let mut libraries: Vec<PathBuf> =
        linked.filter(|path| path.starts_with(deps.parent().unwrap_or(deps))).map(PathBuf::from).collect();
    // Such binaries link to Rust's standard library dynamically.
    if binary.is("proc-macro") || messages.iter().any(|message| message.is("dylib")) {
        let mut rustc = Command::new("rustc");
        let printed = output_of(rustc.args(["--print", "target-libdir"]).current_dir(package), QUERY_TIMEOUT)?;
        libraries.extend([deps.into(), String::from_utf8_lossy(&printed).trim_end().into()]);
    }
    if !libraries.is_empty() {
        environment.set("LD_LIBRARY_PATH", environment.prepended("LD_LIBRARY_PATH", env::join_paths(libraries)?));
    }
    Ok(environment)
}

impl Message {
    fn is(&self, kind: &str) -> bool {
        self.target.kind.iter().any(|own| own == kind)
    }
}

/// Has rustc instrument as for ThreadSanitizer, and link libunthread in place of that runtime.
fn add_instrumentation(build: &mut Command, metadata: &Metadata) -> Result<()> {
    // A folder of its own, so that this build and the ordinary one do not replace each other.
    build.arg("--target-dir").arg(metadata.target_directory.join("unthread"));

    let flags = [
        "-Zsanitizer=thread".into(),
        "-Zexternal-clangrt".into(),
        "-Cunsafe-allow-abi-mismatch=sanitizer".into(),
        format!("-Zpre-link-arg={}", link_flag(&Home::find()?).display()),
    ];
    // A profile's flags add to the user's own, wherever those are set. Build scripts and macros get none.
    let list = serde_json::to_string(&flags)?;
    build.args(["-Zprofile-rustflags", "--config", &format!("profile.test.rustflags={list}")]);
    build.args(["--config", "profile.test.build-override.rustflags=[]"]);
    // The flags are unstable, and this lets a stable compiler take them.
    build.env("RUSTC_BOOTSTRAP", "1");
    Ok(())
}

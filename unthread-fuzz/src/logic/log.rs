//! The log of `check`, with PoET's categories.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};

use clap::ValueEnum;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
#[value(rename_all = "UPPER")]
pub enum Category {
    General,
    Parser,
    Trace,
    Event,
    State,
    Vc,
    Pctl,
    Perf,
    Visual,
    Error,
}

#[derive(Clone, Debug)]
pub struct Categories(Vec<Category>);

impl Categories {
    pub fn all() -> Self {
        Self(Category::value_variants().to_vec())
    }

    pub fn parse(list: &str) -> Result<Self, String> {
        let names =
            list.split(',').map(str::trim).filter(|name| !name.is_empty() && !name.eq_ignore_ascii_case("none"));
        let category = |name| {
            Category::from_str(name, true).map_err(|_| {
                let known = format!("{:?}", Category::value_variants()).to_uppercase();
                format!("{name:?} is neither `none` nor one of {known}")
            })
        };
        names.map(category).collect::<Result<_, _>>().map(Self)
    }
}

/// Buffered lines. A failure to write is kept for `finish`, so that it cannot pass for bad input.
pub struct Output {
    writer: BufWriter<Box<dyn Write>>,
    status: io::Result<()>,
}

impl Output {
    pub fn new(writer: impl Write + 'static) -> Self {
        Self { writer: BufWriter::with_capacity(1 << 16, Box::new(writer)), status: Ok(()) }
    }

    pub fn write(&mut self, write: impl FnOnce(&mut BufWriter<Box<dyn Write>>) -> io::Result<()>) {
        if self.status.is_ok() {
            self.status = write(&mut self.writer);
        }
    }

    pub fn line(&mut self, text: impl Display) {
        self.write(|writer| writeln!(writer, "{text}"));
    }

    /// A reader that left early, such as `head`, is no failure.
    pub fn finish(mut self) -> io::Result<()> {
        match self.status.and_then(|()| self.writer.flush()) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            status => status,
        }
    }
}

pub struct Log {
    pub categories: Categories,
    pub outputs: Vec<Output>,
}

impl Log {
    pub fn wants(&self, category: Category) -> bool {
        !self.outputs.is_empty() && self.categories.0.contains(&category)
    }

    pub fn line(&mut self, category: Category, text: impl Display) {
        if self.wants(category) {
            let name = format!("{category:?}").to_uppercase();
            self.outputs.iter_mut().for_each(|output| output.line(format_args!("[{name}] {text}")));
        }
    }

    pub fn flush(&mut self) {
        self.outputs.iter_mut().for_each(|output| output.write(Write::flush));
    }

    pub fn finish(self) -> io::Result<()> {
        self.outputs.into_iter().try_for_each(Output::finish)
    }
}

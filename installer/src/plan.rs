//! A change to the machine, worked out in full before any of it is done.
//!
//! A step that fails is undone with all before it. A kill undoes nothing, so the receipt goes first.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use similar::TextDiff;

use crate::disk::{self, Node};
use crate::receipt::Receipt;
use crate::site::Site;
use crate::ui;

pub trait Step {
    /// What the step does, for a dry run.
    fn preview(&self) -> String;
    fn apply(&self) -> Result<()>;
    /// Must cope with an [`apply`](Self::apply) that failed part way.
    fn undo(&self) -> Result<()>;
}

pub struct Plan<'a> {
    pub site: &'a Site,
    pub before: Receipt,
    /// The receipt as it will be, which planning edits.
    pub after: Receipt,
    steps: Vec<Box<dyn Step + 'a>>,
    /// Every file considered, changed or not: an earlier, killed installer may have left a draft of it.
    files: Vec<PathBuf>,
    notes: Vec<String>,
}

impl<'a> Plan<'a> {
    pub fn new(site: &'a Site) -> Result<Self> {
        let before = Receipt::load(&site.receipt())?;
        let after = Receipt { unfinished: false, ..before.clone() };
        Ok(Self { site, before, after, steps: Vec::new(), files: Vec::new(), notes: Vec::new() })
    }

    pub fn push(&mut self, step: impl Step + 'a) {
        self.steps.push(Box::new(step));
    }

    pub fn change_file(&mut self, path: &Path, before: Option<Node>, after: Option<Node>) {
        self.files.push(path.to_owned());
        if before != after {
            self.will_create(path);
            self.push(FileChange { path: path.to_owned(), before, after });
        }
    }

    pub fn will_create(&mut self, path: &Path) {
        self.after.directories.extend(disk::missing_parents(path));
    }

    /// Something to tell the user at the end.
    pub fn note(&mut self, note: impl Into<String>) {
        self.notes.push(note.into());
    }

    pub fn step_count(&self) -> usize {
        self.steps.len()
    }

    /// Carries out the plan and prints `outcome`, or in a dry run prints the plan.
    pub fn finish(&self, dry_run: bool, outcome: &str) -> Result<()> {
        if dry_run {
            self.steps.iter().for_each(|step| ui::diff(&step.preview()));
            ui::headline(if self.steps.is_empty() {
                "Dry run: there is nothing to change."
            } else {
                "Dry run: nothing was changed."
            });
        } else {
            self.commit()?;
            ui::headline(outcome);
        }
        self.notes.iter().for_each(|note| ui::note(note));
        Ok(())
    }

    fn commit(&self) -> Result<()> {
        disk::discard_draft(&self.site.receipt())?;
        if self.steps.is_empty() && self.before == self.after && self.after.has_hosts() {
            return Ok(());
        }
        if !self.steps.is_empty() {
            self.before.on_the_way_to(&self.after).save(&self.site.receipt())?;
        }
        for (index, step) in self.steps.iter().enumerate() {
            if let Err(error) = step.apply() {
                return Err(match self.undo_through(index) {
                    Ok(()) => anyhow!("{error:#}\nNothing was changed."),
                    Err(second) => anyhow!(
                        "{error:#}\nUndoing the change failed too: {second:#}\n\
                         Mend the cause, then run `soluna install` or `soluna uninstall`."
                    ),
                });
            }
        }
        self.close_with(&self.after)
    }

    fn undo_through(&self, last: usize) -> Result<()> {
        self.steps[..=last].iter().rev().try_for_each(|step| step.undo())?;
        self.close_with(&self.before)
    }

    fn close_with(&self, receipt: &Receipt) -> Result<()> {
        for path in &self.files {
            disk::discard_draft(path)?;
        }
        let mut directories = self.after.directories.clone();
        directories.insert(self.site.dirs.data.clone());
        // Once while the receipt still lists them, and once more for those that hold the receipt.
        disk::prune(&directories);
        receipt.save(&self.site.receipt())?;
        disk::prune(&directories);
        Ok(())
    }
}

struct FileChange {
    path: PathBuf,
    before: Option<Node>,
    after: Option<Node>,
}

impl Step for FileChange {
    fn preview(&self) -> String {
        let path = self.path.display().to_string();
        let name = |node: &Option<Node>| if node.is_some() { &path } else { "/dev/null" };
        let [old, new] = [&self.before, &self.after].map(|node| match node {
            None => String::new(),
            Some(Node::Link(target)) => format!("(a link to {})\n", target.display()),
            Some(node @ Node::File { bytes, .. }) => {
                str::from_utf8(bytes).map_or_else(|_| format!("(a program, {})\n", node.fingerprint()), str::to_owned)
            }
        });
        if old == new {
            return format!("Reset the permissions of {path}");
        }
        // Without context, since a neighbouring line of a config may hold a credential.
        // For the same reason every line ends alike, or a last line with no newline would count as changed.
        let [old, new] = [old, new].map(|text| text.lines().flat_map(|line| [line, "\n"]).collect::<String>());
        let diff = TextDiff::from_lines(&old, &new);
        diff.unified_diff().context_radius(0).header(name(&self.before), name(&self.after)).to_string()
    }

    fn apply(&self) -> Result<()> {
        // It is already done if two Codex homes link to one config.
        let found = Node::read(&self.path)?;
        ensure!(
            found == self.before || found == self.after,
            "{} was changed by another program just now. Try again",
            self.path.display()
        );
        Ok(disk::put(&self.path, self.after.as_ref())?)
    }

    fn undo(&self) -> Result<()> {
        if Node::read(&self.path)? == self.after {
            disk::put(&self.path, self.before.as_ref())?;
        }
        Ok(())
    }
}

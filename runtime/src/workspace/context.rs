//! The context compiler: the files that a task names, and nothing else.

use std::collections::BTreeSet;
use std::path::Path;

use super::file;
use crate::domain::digest::Digest;
use crate::domain::kinds;
use crate::domain::path::RelPath;
use crate::domain::problem::Problems;
use crate::domain::prompt::Excerpt;
use crate::domain::redact::Redactor;
use crate::domain::task::Task;
use crate::policy::ContextLimits;
use crate::text;

const LARGEST_FILE: u64 = 256 * 1024;
const MISSING: &str = "does not exist";

/// The named files, sorted. They are quoted while they fit in `room` estimated tokens.
pub fn compile(root: &Path, names: &[&String], mut room: usize, redactor: &Redactor) -> Vec<Excerpt> {
    let paths: BTreeSet<_> = names.iter().filter_map(|name| RelPath::parse(name).ok()).collect();
    let excerpt = |path: RelPath| match read(root, &path) {
        Err(why) => Excerpt { path, digest: None, text: Err(why) },
        Ok((digest, text)) => {
            let tokens = text::estimated_tokens(&text);
            let too_long = || {
                format!(
                    "is about {tokens} tokens (an estimate), past the context's soft limit; read what you need of it"
                )
            };
            let text =
                room.checked_sub(tokens).map(|rest| room = rest).map(|()| redactor.text(&text)).ok_or_else(too_long);
            Excerpt { path, digest: Some(digest), text }
        }
    };
    paths.into_iter().map(excerpt).collect()
}

/// Every file of `task` that may not be quoted, and every context that is past the hard limit.
pub fn problems(root: &Path, task: &Task, limits: &ContextLimits) -> Problems {
    let mut problems = Problems::default();
    let mut weigh = |field: &str, names: &[String], prose: String, shared: usize| {
        let mut tokens = shared + text::estimated_tokens(&prose);
        let mut seen = BTreeSet::new();
        problems.each(&format!("{field}files"), names, |name| {
            let found = RelPath::parse(name).map_err(String::from).and_then(|path| Ok((read(root, &path)?.1, path)));
            match found {
                Ok((text, path)) => tokens += if seen.insert(path) { text::estimated_tokens(&text) } else { 0 },
                // Another packet may be about to write it.
                Err(why) if why == MISSING && !field.is_empty() => {}
                Err(why) => return Some(format!("`{name}` {why}")),
            }
            None
        });
        if tokens > limits.hard_tokens && shared <= limits.hard_tokens {
            let limit = limits.hard_tokens;
            let message = format!(
                "the context is about {tokens} tokens (an estimate), past the hard limit of {limit}; name fewer \
                 files, or shorten the text"
            );
            problems.add(format!("{field}context"), message);
        }
        tokens
    };
    let prose = serde_json::json!([task.goal, task.acceptance_criteria, task.constraints, task.context]).to_string();
    let shared = weigh("", &task.files, prose, 0);
    for (index, packet) in task.packets.iter().enumerate() {
        weigh(&format!("packets[{index}]."), &packet.files, serde_json::json!(packet).to_string(), shared);
    }
    problems
}

/// Whether a packet may name the file `name`. Another packet may be about to write one that is missing.
pub fn suits_a_packet(root: &Path, name: &str) -> bool {
    RelPath::parse(name).is_ok_and(|path| read(root, &path).err().is_none_or(|why| why == MISSING))
}

fn read(root: &Path, path: &RelPath) -> Result<(Digest, String), String> {
    let file = path.under(root);
    if kinds::is_secret(path) || path.as_str().split('/').any(|name| name == ".git") {
        return Err("is a secret file, which goes in no prompt".into());
    }
    let metadata = file.symlink_metadata().map_err(|_| MISSING)?;
    if file.ancestors().take_while(|above| *above != root).any(Path::is_symlink) {
        Err("is a symlink or lies behind one; name the real file".into())
    } else if !metadata.is_file() {
        Err("is not a file; name each file by itself".into())
    } else if metadata.len() > LARGEST_FILE {
        Err(format!("is oversized: {} bytes, and the limit is {LARGEST_FILE}", metadata.len()))
    } else {
        let (entry, content) = file::read(&file, &metadata);
        let content = content.ok_or("cannot be read")?;
        Ok((entry.digest, text::decode(&content).ok_or("is binary, or not UTF-8")?.into_owned()))
    }
}

//! The installer, against real Codex and real dsh.

mod doctor;
mod dotfiles;
mod dsh;
mod edits;
mod interruptions;
mod random;
mod refusals;
mod releases;
mod skill;
mod stored;
mod support;

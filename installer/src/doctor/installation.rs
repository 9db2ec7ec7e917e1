//! Checks of Soluna's own files.

use std::os::unix::fs::MetadataExt;

use soluna::text::list;

use super::{Finding, Report, fail, ok, warn};
use crate::disk::Node;
use crate::programs;
use crate::receipt::Receipt;
use crate::site::Site;

/// Returns the receipt, an empty one if it cannot be read.
pub fn receipt(report: &mut Report, site: &Site) -> Receipt {
    let receipt = report.need("receipt", Receipt::load(&site.receipt()), "Do as that says");
    if receipt.as_ref().is_some_and(|receipt| receipt.version.is_none()) {
        // Nothing is on PATH yet, but this very program can install.
        let installer = std::env::current_exe().unwrap_or(programs::INSTALLER.into());
        let command = shell_words::join([&installer.to_string_lossy(), "install"]);
        report.add("receipt", fail("Soluna is not installed", format!("Run `{command}`")));
    }
    receipt.unwrap_or_default()
}

pub fn examine(report: &mut Report, site: &Site, receipt: &Receipt, repair: &str) {
    let Some(version) = &receipt.version else { return };
    report.add(
        "receipt",
        if receipt.unfinished {
            fail("an installer was stopped half way", format!("Run `{repair}` or `soluna uninstall`"))
        } else {
            ok(format!("Soluna {version} in {}", site.dirs.data.display()))
        },
    );
    report.add("files", files(receipt, repair));
    report.add(
        "runtime",
        match programs::version_of(&site.runtime()) {
            Ok(found) if found == *version || receipt.unfinished => ok("starts"),
            Ok(found) => fail(format!("is version {found}, not {version}"), REINSTALL_FROM_RELEASE),
            Err(error) => fail(error, REINSTALL_FROM_RELEASE),
        },
    );
    report.add(
        "command",
        site.path_problem().map_or_else(|| ok("`soluna` is on PATH"), |(problem, fix)| warn(problem, fix)),
    );
    report.add("state", state(site));
}

/// Whether `soluna` in this shell would see the runs, the policy and the Codex that it does in a host.
pub fn examine_shell(report: &mut Report, shell: &Site, receipt: &Receipt, repair: &str) {
    let moved = shell.moved_pins(receipt);
    if !moved.is_empty() {
        let detail = format!("differs from the hosts: it changes {}", moved.join(", "));
        let fix = format!("Give this shell the hosts' values, or run `{repair}` to give the hosts this shell's");
        report.add("shell", warn(detail, fix));
    }
}

const REINSTALL_FROM_RELEASE: &str = "Install again from a release or a checkout";

fn files(receipt: &Receipt, repair: &str) -> Finding {
    let (mut missing, mut changed) = (Vec::new(), Vec::new());
    for (path, entry) in &receipt.files {
        match Node::read(path).ok().flatten() {
            None => missing.push(path.display()),
            Some(node) if !entry.accounts_for(Some(&node.fingerprint())) => changed.push(path.display()),
            Some(_) => {}
        }
    }
    if !missing.is_empty() {
        fail(format!("missing: {}", list(missing, 5)), format!("Run `{repair}`"))
    } else if !changed.is_empty() {
        warn(
            format!("changed since they were installed: {}", list(changed, 5)),
            format!("Unless you meant that, delete them and run `{repair}`"),
        )
    } else {
        ok(format!("all {} match the receipt", receipt.files.len()))
    }
}

fn state(site: &Site) -> Finding {
    let state = &site.dirs.state;
    let quoted = shell_words::join([state.to_string_lossy()]);
    let user = rustix::process::geteuid().as_raw();
    let Ok(metadata) = fs_err::metadata(state) else {
        let parent = state.ancestors().find(|parent| parent.exists()).unwrap_or(state);
        return match rustix::fs::access(parent, rustix::fs::Access::WRITE_OK) {
            Ok(()) if parent.is_dir() => ok("no runs yet"),
            _ => fail(
                format!("{quoted} cannot be created"),
                "Set XDG_STATE_HOME to a directory of yours, and install again",
            ),
        };
    };
    if !metadata.is_dir() || metadata.uid() != user {
        fail(format!("{quoted} is not a directory that you own"), "Move it away")
    } else if metadata.mode() & 0o777 != 0o700 {
        fail(
            format!("{quoted} has mode {:o}, and runs hold your code", metadata.mode() & 0o777),
            format!("Run `chmod 700 {quoted}`"),
        )
    } else {
        ok(format!("{quoted} is private"))
    }
}
